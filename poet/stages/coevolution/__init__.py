"""POET's stages, which co-evolve a population of pairs, and the direct-path control."""
