# BipedalWalkerHardcore-v3 in ten minutes on two cores: one pass of PPO over large batches, with Muon.
minutes: 10
genome: hardcore
learner:
  name: ppo
  network: {name: mlp, hidden: [128, 128], activation: relu, head: clipped}
  critic_hidden: [64, 64]
  critic_activation: relu
  lanes: 384
  steps: 24576
  minibatch: 3072
  epochs: 1
  discount: 0.992
  trace_decay: 0.92
  optimiser: muon
  learning_rate: {start: 1.8e-3, decay: 0.99925, end: 5e-5}
  entropy: {start: 0.004, decay: 0.9997}
  shaping: {patience: 100}
  fall_penalty_ramp: [700, 3300]
  final_fall_penalty: 6
  effort_penalty_ramp: [1500, 2800]
  final_effort_penalty: 3
stages:
  populate: {}
  train: {updates: 40}
  score: {every: 2, keep_best: false}
