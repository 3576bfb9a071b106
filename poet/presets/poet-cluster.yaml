# POET with PPO for 64 or 128 ranks: 128 pairs train at once, each on one rank.
extends: poet
learner: {shards: 1}
stages:
  populate: {pairs: 128, variation: mutation}
  train: {solved_every: 1, selection: {name: oldest}, mastery_every: null}
  score: {mastery_gain: null, mastery_timeout: null}
  transfer: {every: 4, trained_donors_only: false, contest: {episodes: 1}}
  propose: {every: 4, children: 256, selection: {name: hardest, count: 32}, mutation: {name: random, repeats: [2, 4, 8, 12]}}
  admit: {every: 4, require_novel: false, novelty: parameters, shortlist: 64, count: 16, max_unsolved: null}
  retire: {capacity: 128, order: oldest, give_up_after: null, deadline: null}
