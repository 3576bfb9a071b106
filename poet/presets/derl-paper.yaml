# DERL (Gupta et al., 2021): bodies evolve by tournaments and ageing, and each learns from scratch, as published.
iterations: 10
genome:
  name: walker
  terrain: {name: obstacles, roughness: 1.5, gap: [0.4, 1.6], stump: [0.2, 0.8], seed: 1}
  evolve: [body]
  horizon: 300
learner:
  name: ppo
  network: {name: mlp, hidden: [64, 64], activation: relu, head: clipped}
  steps: 4000
  minibatch: 500
  learning_rate: {start: 3e-3, decay: 0.985, end: 3e-4}
  discount: 0.98
  trace_decay: 0.9
  critic_warm_up: 0
  shaping: {patience: 60, fall_penalty: 0.03}
stages:
  # The paper starts from random bodies: variation: body, unvaried: 0. That needs thousands of lifetimes.
  populate: {pairs: 12, variation: mutation, unvaried: 1}
  breed: {children: 4, tournament: 4, inherit: false}
  lifetime: {env_steps: 300_000}
  score: {episodes: 16}
  retire: {capacity: 12, order: oldest}
