extends: erl.yaml
learner:
  name: ddpg
  network: {hidden: [16, 16]}
  shaping: {delayed: true}
  steps: 352
  critic_hidden: [32, 32]
  warm_up: 500
  critic_warm_up: 50
  batch: 64
