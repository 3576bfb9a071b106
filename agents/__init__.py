"""Policies, the episodes that they play, the engines that play them, and the learners that improve them."""
