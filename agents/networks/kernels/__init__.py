"""Compiled versions of the built-in networks, for acting and for training."""
