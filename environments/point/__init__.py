"""The point task, a small environment in the Gymnasium domain."""
