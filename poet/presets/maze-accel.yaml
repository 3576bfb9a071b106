# ACCEL (Parker-Holder et al., 2022) on the maze benchmark: PLR, which also edits the levels that it replays.
extends: maze-plr
stages:
  curate: {edits: 60, immigrants: 300}
