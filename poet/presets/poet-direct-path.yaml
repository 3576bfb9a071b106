# The POET paper's control: a curriculum straight to one environment. Set stages.curriculum.target.
extends: poet
stages:
  transfer: off
  propose: off
  admit: off
  retire: off
  curriculum:
    inherit: true
    target: {roughness: 2, gap: [1.6, 3.2], stump: [0.6, 1.2]} # Or DIR:PAIR, or a genome file.
