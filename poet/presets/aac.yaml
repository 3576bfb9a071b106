# Automatic Actor-Critic (Grigsby et al., 2021): SAC agents share a replay buffer, while their settings evolve.
extends: searl
learner:
  name: sac
  target_rate: 1
  self_regularisation: {}
stages:
  exploit: {settings: [discount, target_entropy, updates_per_step], factor: 0.05, growth: null}
