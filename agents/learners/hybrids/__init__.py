"""Population searches, and the mechanisms that join them to RL learners."""
