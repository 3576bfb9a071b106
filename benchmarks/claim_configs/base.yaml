# What the claims about a single learner share: one update for each iteration, and next to no steps spent on scoring.
extends: train
minutes: null
stages:
  train: {updates: 1}
  score: {episodes: 4, confirm: 0, every: 1_000_000, keep_best: false}
