# As derl, with a population of bodies in each of three worlds.
extends: derl
env_steps: 24_000_000
stages:
  codesign:
    search_steps: 12_000_000
    population: 8
    children: 20
    immigrants: 4
    niches:
      flat: {terrain: {roughness: 0, gap: null, stump: null}}
      obstacles: {terrain: {roughness: 1.5, gap: [1, 3], stump: [0.5, 1.5], seed: null}}
      slopes: {terrain: {name: mixed, relief: 6, roughness: 2, seed: null}}
