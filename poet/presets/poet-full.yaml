# POET in which terrain, body and reward all mutate.
extends: enhanced-poet
genome:
  terrain: {name: obstacles, mutable: [roughness, gap, stump], mutation: some}
  evolve: [terrain, body, objective]
learner:
  network: {name: body, hidden: [64, 64]}
  minibatch: 2048
  entropy: 0.003
stages:
  transfer: {every: 2, margin: 10, contest: {two_stage: false, finalists: 0}}
  propose: {children: 32, mutation: {repeats: [1, 2, 4]}}
  # A changed body rarely walks at once, so the lower bound is low. The low upper bound rejects near copies.
  admit: {criterion: [-60, 200]}
