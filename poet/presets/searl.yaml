# SEARL (Franke et al., 2021): TD3 agents share a replay buffer, while their learning rates and networks evolve.
env_steps: 2_000_000
genome: basic
learner:
  name: td3
  network: {name: mlp, hidden: [32], activation: relu}
  critic_warm_up: 100
stages:
  populate: {pairs: 8}
  train: {updates: 2}
  share-replay: {}
  score: {episodes: 4}
  exploit: {settings: [actor_learning_rate, critic_learning_rate], mutate_genome: false, growth: {}}
