extends: poet-es
imports: [half_useless.py]
iterations: 50
minutes: null
genome: {name: half-useless}
learner: {directions: 4, network: {hidden: [16, 16]}}
stages:
  train: {updates: 1}
  score: {episodes: 1, confirm: 0}
  transfer: off
  propose: {threshold: 50, children: 4, mutation: {name: bandit, repeats: [1]}}
  admit: {criterion: [30, 100], max_unsolved: null, contest: {episodes: 1, rescore: 0}}
  retire: {capacity: 2}
