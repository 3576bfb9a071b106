# Enhanced POET, tuned for a laptop: CPPN landscapes, PATA-EC novelty and the two-stage transfer test.
extends: poet
genome:
  terrain: {name: cppn, add_node: 0.3, delete_node: 0.075}
learner: {learning_rate: 1e-3, entropy: 0.01, discount: 0.99, trace_decay: 0.92, fall_penalty_ramp: null}
stages:
  train: {updates: 24, selection: oldest, mastery_every: null}
  score: {mastery_level: null, mastery_gain: null, mastery_timeout: null, margin: 5}
  transfer: {every: 4, trained_donors_only: false, margin: 0, contest: {two_stage: true, finalists: 1}}
  propose: {threshold: 150, selection: oldest, children: 16, mutation: {name: random, repeats: [1, 2, 4, 8]}}
  admit:
    criterion: [30, 230]
    success_episodes: 0
    require_novel: false
    admit_nearest: false
    novelty: pata-ec
    count: 2
    max_unsolved: 4
    unsolved_timeout: null
    contest: {episodes: 4, rescore: 16}
  retire: {capacity: 12, order: oldest, give_up_after: 8, deadline: null}
