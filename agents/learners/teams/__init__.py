"""Learners that train side by side, share experience, and influence each other."""
