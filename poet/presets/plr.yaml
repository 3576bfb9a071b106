# Robust PLR (Jiang et al., 2021): one PPO agent learns only on replayed levels of high regret.
extends: dr
stages:
  curate: {capacity: 1000, replay: 0.5, new_levels: 64}
