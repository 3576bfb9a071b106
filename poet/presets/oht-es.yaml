# OHT-ES (Tang and Choromanski, 2020): an evolution strategy tunes TD3's learning rates while it trains.
env_steps: 1_000_000
genome: basic
learner:
  name: td3
stages:
  populate: {}
  tune: {settings: [actor_learning_rate, critic_learning_rate]}
  score: {episodes: 4, every: 4}
