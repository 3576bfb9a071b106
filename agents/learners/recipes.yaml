# Named learners. Each is the learner that it is `based_on`, with other defaults.

ga: {based_on: hybrid, search: {name: ga, size: 64, mutation: gaussian, mutation_strength: 0.03}}
cem: {based_on: hybrid, search: {name: cem}}
ars: {based_on: hybrid, search: {name: ars}}
cma-es: {based_on: hybrid, search: {name: cma-es}}
map-elites: {based_on: hybrid, search: {name: map-elites}}
de: {based_on: hybrid, search: {name: de}}
pso: {based_on: hybrid, search: {name: pso}}
nsga2: {based_on: hybrid, search: {name: nsga2, mutation: gaussian, mutation_strength: 0.03}}
sges: {based_on: hybrid, search: {name: self-guided}} # Liu et al., 2020
tres: {based_on: hybrid, search: {name: trust-region}} # Liu et al., 2019
cma-mega: {based_on: hybrid, search: {name: mega}} # Tjanaka et al., 2022

ddpg: {based_on: td3, critics: 1, actor_delay: 1, target_noise: 0}

erl: # Khadka and Tumer, 2018
  based_on: hybrid
  search: {name: ga}
  rl: ddpg
  inject_every: 1

cerl: # Khadka et al., 2019
  based_on: hybrid
  search: {name: ga, mutation_chance: 0.2, mutation_strength: 0.02}
  rl: {name: td3, updates_per_step: 0.05}
  portfolio: {discounts: [0.9, 0.99, 0.997, 0.9995]}
  rollouts: 10
  inject_every: 5

cem-rl: # Pourchot and Sigaud, 2019
  based_on: hybrid
  search: {name: cem}
  rl: td3
  rollouts: 0
  gradient_members: {share: 0.5, updates: 200}

pderl: # Bodnar et al., 2020
  based_on: hybrid
  search: {name: ga, crossover: distillation, mutation: proximal, mutation_strength: 0.05}
  rl: ddpg
  inject_every: 1

esac: # Suri et al., 2020
  based_on: hybrid
  network: {head: gaussian}
  search: {name: winners-es}
  rl: sac
  rollouts: 5
  replay: private
  inject_every: 1

fidi-rl: # Shi et al., 2019
  based_on: hybrid
  search: {name: ars}
  rl: {name: ddpg, updates_per_step: 0.02}
  rollouts: 0
  follow: {rate: 1, only_if_better: false}

supe-rl: # Marchesini et al., 2021
  based_on: hybrid
  network: {head: clipped}
  search: {name: spawn, sigma: 0.02}
  rl: {name: ppo, steps: 2048}
  rollouts: 24
  follow: {rate: 0.3}

sc-erl: # Wang et al., 2022
  based_on: hybrid
  search: {name: ga}
  rl: ddpg
  inject_every: 1
  surrogate: {use: generations, share: 0.6}

pgps: # Kim et al., 2020
  based_on: hybrid
  search: {name: cem, sigma: 0.087}
  rl: td3
  inject_every: 1
  surrogate: {use: prefilter, share: 0.4, states: 32, pool: 20}
  imitation: {}

cgp: # Simmons-Edler et al., 2019
  based_on: td3
  batch: 128
  target_noise: 0
  action_search: {samples: 16, elites: 4, iterations: 2}

pga-me: # Nilsson and Cully, 2021
  based_on: hybrid
  search: {name: map-elites}
  rl: {name: td3, updates_per_step: 0.03}
  rollouts: 0
  inject_every: 1
  gradient_members: {share: 0.5, updates: 10}

qd-pg: # Pierrot et al., 2020
  based_on: hybrid
  search: {name: map-elites, size: 32}
  rl: {name: td3, updates_per_step: 0.03}
  rollouts: 0
  gradient_members: {share: 0.5, updates: 10}
  diversity_members: {share: 0.5, updates: 10}

spderl: # Wang et al., 2022
  based_on: pderl
  surrogate: {use: generations, share: 0.6}

x-ddpg: # Espositi and Bonarini, 2020
  based_on: erl
  rl_count: 3
  rollouts: 3
  replay: private

mopderl:
  based_on: hybrid
  search: {name: nsga2, size: 16, crossover: distillation, mutation: proximal, mutation_strength: 0.05}
  rl: {name: ddpg, updates_per_step: 0.05}
  rollouts: 2
  inject_every: 1

guided-es: # Maheswaranathan et al., 2019
  based_on: hybrid
  search: {name: guided, subspace_sigma: 0.2}
  rl: {name: td3, updates_per_step: 0.02}
  rollouts: 0

rl-de:
  based_on: hybrid
  search:
    name: de
    strategies: [rand, best, current-to-best]
    scales: [0.5, 0.9]
    crossover_rates: [0.1, 0.9]
    control: {}

rl-pso:
  based_on: hybrid
  search: {name: pso, inertias: [0.4, 0.9], cognitive: [0.5, 2.5], social: [0.5, 2.5], control: {}}

qt-opt: # Kalashnikov et al., 2018
  based_on: td3
  network: {name: q-search, head: clipped}
  batch: 128
  target_noise: 0
  action_search: {samples: 16, elites: 4, iterations: 2}

grac: # Shao et al., 2021
  based_on: td3
  batch: 128
  target_noise: 0
  target_rate: 1
  self_regularisation: {}
  action_search: {samples: 16, elites: 4, iterations: 2, std: 0.3, from_actor: true, actor_loss: weighted}

eas-rl: # Ma et al., 2022
  based_on: td3
  batch: 128
  action_search: {method: pso, samples: 10, iterations: 4, std: 0.3, from_actor: true, targets: false, actor_loss: filtered}

sac-cepo: # Shi and Singh, 2021
  based_on: sac
  batch: 128
  action_search: {samples: 16, elites: 4, iterations: 3, std: 0.3, from_actor: true, targets: false}

p3s: {based_on: team, attraction: {}} # Jung et al., 2020
dvd: {based_on: team, repulsion: {}} # Parker-Holder et al., 2020

cspc: # Zheng et al., 2020
  based_on: team
  network: {head: gaussian}
  learners: [sac, {name: ppo, steps: 4096}, cem]
  copies: 1
  handover: {}
  elite_replay: {}

nsr-es: {based_on: nsra-es, reward_weight: 0.5, adaptation: 0}
ns-es: {based_on: nsra-es, reward_weight: 0, adaptation: 0}
