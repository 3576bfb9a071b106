"""Run a grid of configs and seeds in worker processes."""
