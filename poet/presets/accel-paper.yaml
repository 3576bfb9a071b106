# ACCEL as published (Parker-Holder et al., 2022), but on whole episodes. It took 1.38 billion steps.
env_steps: 1_380_000_000
genome:
  name: walker
  terrain: {name: level, edits: 3}
learner:
  name: ppo
  network: {name: mlp, hidden: [64, 64], head: clipped, log_std: 0}
  steps: 32768
  minibatch: 1024
  epochs: 5
  trace_decay: 0.9
  entropy: 0.001
  learning_rate: 3e-4
  critic_warm_up: 0
  shaping: {patience: null, fall_penalty: 1, normalise: false}
stages:
  populate: {}
  curate: {capacity: 1000, generator: easy, new_levels: 16, replay: 0.9, edits: 16}
  score: {every: 50, keep_best: false}
