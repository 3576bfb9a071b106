# POET aimed at the paper's difficulty classes. It only solves the easier courses, and masters those of the hardest class.
extends: poet
genome:
  terrain: {name: obstacles, mutable: [roughness, gap, stump], mutation: some}
learner: {discount: 0.993, trace_decay: 0.92}
stages:
  train:
    updates: 24
    mastery_every: null
    mastery_settings:
      ppo:
        lanes: 384
        steps: 49152
        minibatch: 3072
        trace_decay: 0.96
        learning_rate: 2e-4
        shaping: {fall_penalty: 2.5}
  score: {confirm: 200, mastery_level: 3, mastery_gain: null, mastery_timeout: null}
  propose:
    threshold: 170
    children: 48
    selection: oldest
    hardest: 1
    mutation: {name: random, repeats: [2, 4, 8, 12]}
  admit:
    criterion: [20, 240]
    success_episodes: 12
    require_novel: false
    admit_nearest: false
    novelty: parameters
    shortlist: 2
    unsolved_timeout: 28
  retire: {capacity: 3, order: easiest, deadline: 28}
