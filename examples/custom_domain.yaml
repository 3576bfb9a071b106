# POET on the domain that custom_domain.py defines.
extends: poet-es
imports: [custom_domain.py]
iterations: 20
genome: {name: dock}
learner:
  network: {hidden: [16]}
stages:
  propose: {threshold: 60}
  admit: {criterion: [0, 95]}
