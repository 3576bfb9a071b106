"""The partially observed maze benchmark of unsupervised environment design."""
