# One learner on one course, with no outer loop: the baseline for every comparison.
minutes: 5
genome: basic # A course's name, or a genome file.
learner:
  name: es
stages:
  populate: {}
  train: {updates: 4}
  score: {}
