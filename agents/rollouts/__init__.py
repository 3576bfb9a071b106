"""Requests for episodes and segments, and the loops that play them."""
