"""Environments as data (genomes), the walker's task, and the physics that plays it."""
