# POET with ES and PPO pairs in one population, and transfer between them.
extends: poet-es
other_learners: [ppo]
stages:
  train: {updates: 1, env_steps: 250000} # The same budget for both.
