# Bodies evolve under one controller that is told its body, and the best is then fine-tuned (after DERL and LOKI).
env_steps: 12_000_000
genome:
  name: walker
  terrain: {name: obstacles, roughness: 1.5, gap: [0.4, 1.6], stump: [0.2, 0.8], seed: 1}
  evolve: [body]
  horizon: 300
learner:
  name: ppo
  network: {name: body, hidden: [64, 64], activation: relu, head: clipped}
  critic_activation: relu
  lanes: 192
  steps: 16384
  minibatch: 2048
  epochs: 1
  optimiser: muon
  learning_rate: {start: 3e-3, decay: 0.998, end: 4e-4}
  entropy: 0.002
  discount: 0.98
  trace_decay: 0.9
  shaping: {patience: 60, fall_penalty: 0.1}
stages:
  populate: {}
  codesign: {}
  score: {every: 4, levels: 0}
