"""Fused loops for the maze, in which a `gated` policy acts inside the engine's kernel."""
