"""Terrain genes, and the courses that they build."""
