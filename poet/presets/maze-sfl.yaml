# Sampling for Learnability (Rutherford et al., 2024) on the maze benchmark. Scouting counts in the budget.
extends: maze-dr
genome: {mutation: lengthen, edit_count: 80}
stages:
  populate: {}
  curate: off
  scout:
    interval: 6
    new_levels: 60
    edits: 100
    shortlist: 40
    episodes: 2
    keep: 40
    capacity: 500
    replay: 0.6
    mutate_replays: true
  score: {every: 200, keep_best: false}
