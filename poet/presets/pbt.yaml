# Population-based training of rewards and PPO's settings, as in FTW (Jaderberg et al., 2019).
env_steps: 16_000_000
genome:
  name: walker
  terrain: {name: obstacles, roughness: 2, gap: [1.6, 3.2], stump: [0.2, 1.0], seed: null}
  evolve: [objective]
  objective: {name: reward, step: 0.1, log_step: 1.5}
learner:
  name: ppo
  network: {name: mlp, hidden: [64, 64], activation: relu, head: clipped}
  critic_activation: relu
  lanes: 96
  steps: 6144
  minibatch: 1024
  epochs: 1
  optimiser: muon
  learning_rate: 3e-3
  entropy: 0.003
  discount: 0.99
  trace_decay: 0.9
  shaping: {fall_penalty: 1} # No designed shaping: the weight of a fall evolves with the others.
stages:
  populate: {pairs: 6, variation: mutation, unvaried: 0}
  train: {updates: 32}
  score: {episodes: 8}
  exploit: {fitness: {progress: 1}, share: 0.33, grace: 1, settings: [learning_rate.start, clip]}
