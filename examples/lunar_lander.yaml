# Gymnasium's LunarLander, with evolving wind and gravity.
#   launch/mpirun.sh 4 run examples/lunar_lander.yaml --minutes 10
extends: poet-es
genome:
  name: factory
  factory: LunarLander-v3 # Or module:function, or file.py:function. Drawing it needs pygame-ce.
  arguments: {enable_wind: true}
  ranges:
    gravity: {low: -11.9, high: -4, start: -8}
    wind_power: {low: 0, high: 20, start: 0}
    turbulence_power: {low: 0, high: 2, start: 0}
  horizon: 600
  solved_return: 200
learner:
  name: ppo
  steps: 4096
  minibatch: 256
stages:
  train: {updates: 4}
  score: {confirm: 30}
  propose: {threshold: 150, children: 6, mutation: {repeats: [1, 2]}}
  admit: {criterion: [0, 220]}
