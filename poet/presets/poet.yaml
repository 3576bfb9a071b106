# Open-ended POET, tuned for a laptop: PPO walkers extend each feature of the terrain, with no target and no caps.
genome:
  name: walker
  terrain: {name: mixed}
learner:
  name: ppo
  network: {name: mlp, hidden: [128, 128], activation: relu, head: clipped}
  critic_hidden: [64, 64]
  critic_activation: relu
  lanes: 192
  steps: 16384
  minibatch: 4096
  epochs: 1
  optimiser: muon
  discount: 0.995
  trace_decay: 0.94
  bound_penalty: 0.01
  renormalise_at: [30, 100, 300, 1000]
  # Children inherit the update index of these schedules. Cheap falls and a high entropy bonus are for exploring.
  learning_rate: {start: 2e-3, decay: 0.9995, end: 4e-4}
  entropy: {start: 0.008, decay: 0.9994, end: 0.004}
  fall_penalty_ramp: [300, 1500]
  final_fall_penalty: 0.3 # With a higher one, an agent learns to stop before a tall stump.
  shaping: {patience: 100, least_std: 0.05}
stages:
  populate: {}
  train:
    updates: 64
    solved_every: 1000
    selection: {name: best, count: 1}
    mastery_every: 3
    mastery_settings:
      ppo: {learning_rate: 3e-4, entropy: 0, discount: 0.997, fall_penalty_ramp: null, shaping: {fall_penalty: 2}}
  score: {mastery_level: 0, mastery_gain: 0.2, mastery_timeout: 6, margin: 10}
  transfer:
    every: 2
    to_solved: false
    trained_donors_only: true
    margin: 10
    restart: false
    contest: {finalists: 0, inherit: true}
  propose: {threshold: 100, children: 160, selection: frontier, mutation: {name: operator, repeats: [1, 2, 4, 8]}}
  admit:
    criterion: [0, 200]
    success_episodes: 8
    require_novel: true
    admit_nearest: true
    novelty: frontier
    max_unsolved: 1
    unsolved_timeout: 6
    contest: {episodes: 2, rescore: 8, finalists: 0, inherit: true}
  retire: {capacity: 11, order: superseded, deadline: 6}
