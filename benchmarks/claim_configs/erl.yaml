# The point task, with its reward paid at the end.
extends: base.yaml
env_steps: 20_000
genome: {name: point}
held_out: {suite: {courses: {point: {name: point}}}, every_steps: 1, episodes: 20}
learner:
  name: erl
  network: {hidden: [16, 16]}
  shaping: {delayed: true}
  rl: {critic_hidden: [32, 32], warm_up: 500, critic_warm_up: 50, batch: 64}
