# Domain randomisation on the maze benchmark: one recurrent PPO agent, and a new random maze for every episode.
env_steps: 60_000_000
genome:
  name: maze
  solvable_only: true # Otherwise most steps go to the 15% of mazes that have no solution.
  edit_count: 20
learner:
  name: ppo
  network: {name: gated, hidden: [64], state_size: 96, activation: relu}
  critic_hidden: [64, 64]
  critic_activation: relu
  lanes: 256
  steps: 16384
  minibatch: 4096
  sequence_length: 64
  epochs: 1
  discount: 0.99
  trace_decay: 0.95
  optimiser: muon
  learning_rate: {start: 6e-3, decay: 0.9987, end: 1e-4}
  entropy: 0.006
  critic_warm_up: 0
stages:
  populate: {}
  curate: {capacity: 0, generator: full, new_levels: 400}
  score: {every: 200, keep_best: false}
