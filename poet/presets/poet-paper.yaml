# POET as published (Wang et al., 2019). It needs about 500 billion steps.
iterations: 25200
genome:
  name: walker
  terrain: {name: obstacles, mutable: [roughness, gap, stump], mutation: all}
  same_push: true # An environment is its genes and one seed, so one episode scores it.
learner: &es
  name: es
  network: {name: mlp, hidden: [40, 40], init: poet}
  directions: 256
  sigma: {start: 0.1, decay: 0.999, end: 0.01}
  learning_rate: {start: 0.01, decay: 0.9999, end: 0.001}
  weight_decay: 0.01
  shrinkage: 0
  head_start: 0
  shaping: {patience: null, fall_penalty: 1, normalise: false}
stages:
  populate: {}
  train: {updates: 1}
  score: {episodes: 1, confirm: 0, margin: 0}
  transfer:
    every: 25
    contest: {episodes: 1, finalists: null, rescore: 0, patience: null}
  propose: {every: 200, threshold: 200, children: 8}
  admit:
    criterion: [50, 300] # The paper's. Its code has [25, 340].
    novelty: {name: parameters, k: 5}
    contest:
      episodes: 1
      finalists: null
      rescore: 0
      patience: null
      tuner: {<<: *es, optimiser: sgd}
  retire: {capacity: 20, order: oldest} # The paper's. Its code has 25.
