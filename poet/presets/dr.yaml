# Domain randomisation: one PPO agent on levels drawn from the whole of ACCEL's space.
env_steps: 200_000_000
genome:
  name: walker
  terrain: {name: level}
learner:
  name: ppo
  network: {name: mlp, hidden: [128, 128], activation: relu, head: clipped}
  critic_activation: relu
  lanes: 384
  steps: 49152
  minibatch: 3072
  epochs: 1
  optimiser: muon
  trace_decay: 0.92
  entropy: {start: 0.01, decay: 0.9994} # High early to explore jumps, low later to land them.
  learning_rate: {start: 1.8e-3, decay: 0.999, end: 6e-5}
  shaping: {patience: 100}
  fall_penalty_ramp: [700, 1800]
stages:
  populate: {}
  curate: {capacity: 0, generator: full, new_levels: 24}
  score: {every: 50, keep_best: false} # Monitors the agent on the easiest level, and on any stored ones.
