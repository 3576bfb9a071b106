# As derl, but bodies are selected for a front of speed against energy, and none is fine-tuned.
extends: derl
stages:
  codesign:
    population: 32
    children: 32
    search_steps: null
    objectives:
      - {label: speed, weights: {progress: 1, fall: -1}}
      - {label: energy saved, weights: {effort: -1}, reference: -100}
