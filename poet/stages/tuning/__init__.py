"""Stages that evolve a learner's settings while it trains."""
