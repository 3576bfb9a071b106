# The POET paper's control: the same learner on one environment, with no curriculum. Set genome.
extends: poet
stages:
  transfer: off
  propose: off
  admit: off
  retire: off
