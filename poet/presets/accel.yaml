# ACCEL, tuned: one PPO agent starts from easy levels, replays those of high regret, and edits them.
extends: dr
genome:
  terrain: {edits: 100, seed: null} # Many edits, so that gaps grow wide enough to need a jump.
stages:
  curate:
    capacity: 500
    generator: easy
    new_levels: 32
    replay: 1
    regret: learnability
    temperature: 3
    edits: 28
    immigrants: 32
    train_on_new: true
