# Automatic domain randomisation (Akkaya et al., 2019): one PPO agent on ranges that widen as it masters them.
extends: dr
env_steps: 70_000_000
genome:
  terrain: {name: obstacles, rules: accel, stair_count: 7, mutable: [roughness, gap, stump, stair]}
learner:
  lanes: null
  network: {name: mlp, hidden: [128, 128]}
  critic_hidden: [128, 128]
  critic_activation: tanh
  minibatch: 2048
  epochs: 2
  optimiser: adam
  learning_rate: {start: 1.5e-3, decay: 0.9985, end: 1e-4}
  entropy: {start: 0.013, decay: 0.9983}
  fall_penalty_ramp: null
stages:
  populate: {}
  curate: off
  widen: {}
  score: {}
