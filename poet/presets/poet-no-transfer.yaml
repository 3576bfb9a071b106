# The POET paper's control: no agent ever moves to another pair's environment.
extends: poet
stages:
  transfer: off
  admit: {parent_only: true}
