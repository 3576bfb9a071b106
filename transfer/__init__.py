"""Trying agents on each other's environments: scores, contests, and moving a policy to another body."""
