"""Inner loops, one to a file. Each improves a policy by asking for episodes and calls."""
