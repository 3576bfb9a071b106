# `hardcore` with collection and learning on one GPU.
extends: hardcore
minutes: null
env_steps: 400_000_000
learner:
  device: cuda
  lanes: 8192
  steps: 262144
  minibatch: 16384
  learning_rate: {start: 3e-3, decay: 0.998, end: 1e-4}
  entropy: {start: 0.004, decay: 0.9988}
  fall_penalty_ramp: [200, 950]
  effort_penalty_ramp: [450, 850]
stages:
  train: {updates: 128}
  score: {every: 1}
