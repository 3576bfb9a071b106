"""DERL's stages, which evolve bodies."""
