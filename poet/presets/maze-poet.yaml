# POET on the maze benchmark: mazes and their own agents co-evolve from an empty room, with maze-dr's student.
extends: maze-dr
stages:
  populate: {}
  curate: off
  train: {updates: 12, solved_every: 1000, hardest: 1}
  score: {every: 1, keep_best: true, confirm: 32, margin: 0.05}
  transfer: {every: 4, to_solved: false, margin: 0.05, restart: false, contest: {finalists: 0, inherit: true}}
  propose: {threshold: 0.4, children: 16, hardest: 2}
  admit: {criterion: [0.03, 0.6], shortlist: 2, max_unsolved: 2, contest: {finalists: 0, inherit: true}}
  retire: {capacity: 4, order: easiest, give_up_after: 4}
