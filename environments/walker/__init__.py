"""The walker domain: Gymnasium's BipedalWalker with any terrain and body."""
