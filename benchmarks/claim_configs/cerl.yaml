extends: erl.yaml
env_steps: 60_000
held_out: off
learner:
  name: cerl
  network: {hidden: [16, 16]}
  shaping: {delayed: true}
  rl: {critic_hidden: [32, 32], warm_up: 500, critic_warm_up: 50, batch: 64}
  portfolio: {discounts: [0, 0.5, 0.99]}
