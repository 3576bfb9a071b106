# POET in which each pair trains with its own EPG loss, and losses mutate along with terrain.
extends: poet-full
genome:
  evolve: [terrain, objective]
  objective: {name: loss} # Unevolved. For a better start, set this to a loss from the epg preset.
learner:
  name: epg
  guide: 0.9
  history: 512
  episode_steps: 512
  minibatch: 128
  learning_rate: 3e-4
stages:
  train: {updates: 64}
  propose: {threshold: 20}
