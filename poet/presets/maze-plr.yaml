# Prioritised level replay (Jiang et al., 2021) on the maze benchmark, with the MaxMC score.
extends: maze-dr
stages:
  curate:
    capacity: 2000
    replay: 1
    regret: max-mc
    temperature: 3
    staleness: 0.3
    immigrants: 360
    train_on_new: true
    use_lanes: true
