"""Looking at runs: the gallery, replays, pictures and comparisons."""
