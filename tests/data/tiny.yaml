# A run of a few seconds that admits, transfers and retires.
extends: poet-es
iterations: 8
checkpoint_seconds: 0
genome:
  horizon: 150
learner:
  directions: 4
  learning_rate: 0.004
stages:
  populate: {agent: sprinter}
  train: {updates: 1, solved_every: 1}
  score: {episodes: 2, confirm: 2}
  transfer: {every: 2, margin: 0, to_solved: true, contest: {episodes: 2, finalists: 1, rescore: 0}}
  propose: {threshold: -200, children: 4, mutation: {repeats: [1, 2]}}
  admit: {criterion: [-200, 300], count: 1, max_unsolved: null, contest: {episodes: 1, finalists: 1, rescore: 0}}
  retire: {capacity: 3, order: oldest}
