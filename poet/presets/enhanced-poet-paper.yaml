# Enhanced POET as published (Wang et al., 2020), less its code's bugs. It took 750 cores for 12 days.
extends: poet-paper
iterations: 60000
genome:
  terrain: {name: cppn}
stages:
  transfer: {contest: {two_stage: true}}
  propose: {every: 150}
  admit: {criterion: [25, 340], novelty: {name: pata-ec, k: 5, patience: null}}
  retire: {capacity: 40}
