# POET with ES, the paper's inner loop. It scales to many ranks or a GPU; on a laptop, `poet` reaches harder terrain.
genome:
  name: walker
  terrain: {name: obstacles, mutable: [roughness, gap, stump], mutation: some}
learner:
  name: es
stages:
  populate: {}
  train: {updates: 8, solved_every: 8}
  score: {}
  transfer: {every: 2, to_solved: false, margin: 10, restart: false, contest: {finalists: 0}}
  propose: {every: 1, threshold: 150, children: 16, hardest: 4, mutation: {repeats: [1, 2, 4, 6]}}
  admit: {criterion: [30, 260], count: 2, max_unsolved: 4, contest: {finalists: 0}}
  retire: {capacity: 10, order: easiest, give_up_after: 8}
