# For benchmarks/families.py. An arm's settings apply over its family's, and those over base.yaml.
# An arm's score is its last policy's mean return on unused starts, or else the learner's figure named by `metric`.

guided: # ES gains from its past gradients, and from reusing its samples. All arms have 32 samples an update.
  settings: &walk
    env_steps: 1_000_000
    genome: {name: walker, terrain: {name: stock}, horizon: 300}
    learner.network.hidden: [32, 32]
  arms:
    es: {learner: {name: es, directions: 16}}
    sges: {learner: sges}
    one-epoch: {learner: {name: tres, search: {epochs: 1}}}
    tres: {learner: tres}

critic-guided: # ES gains from a critic.
  settings: &pendulum
    env_steps: 80_000
    genome: {name: factory, factory: Pendulum-v1, ranges: {g: {low: 9, high: 11, start: 10}}, horizon: 200, solved_return: -200}
    learner.network.hidden: [32, 32]
  arms:
    es: {learner: {name: es, directions: 4}}
    guided-es:
      learner:
        name: guided-es
        search: {size: 8, subspace_sigma: 0.5}
        rl: &pendulum-rl {steps: 512, warm_up: 1000, critic_warm_up: 300, batch: 64, updates_per_step: 0.05, critic_learning_rate: 0.003, target_rate: 0.03, discount: 0.95}
    zoac: {learner: {name: zoac, directions: 8, lanes: 2, segment_steps: 10, discount: 0.95, learning_rate: 0.01}}

cem-rl: # Gradient steps on half of the members beat CEM.
  settings: {<<: *pendulum, env_steps: 40_000}
  arms:
    cem: {learner: cem}
    cem-rl: {learner: {name: cem-rl, rl: {<<: *pendulum-rl, updates_per_step: 0.1}, gradient_members: {updates: 30, batch: 64, learning_rate: 0.003}}}

quality-diversity: # Gradients raise the QD-score. Its floor is about a random policy's return.
  metric: qd score
  settings: {<<: *pendulum, learner.search: {floor: -1200, size: 8, bounds: [-1, 1]}}
  arms:
    map-elites: {learner: map-elites}
    pga-me: {learner: {name: pga-me, rl: *pendulum-rl, gradient_members: {batch: 64, learning_rate: 0.003}}}
    cma-mega: {learner: cma-mega}

diversity-gradient: # QD-PG fills an archive around a trap sooner than the quality gradient alone.
  metric: cells
  settings:
    env_steps: 12_000
    genome: {name: point, trap: true}
    learner.network.hidden: [16, 16]
    learner.search: {size: 16, bounds: [-1.2, 1.2], cells: 16, spread: 0.02}
    learner.gradient_members: &steps {updates: 5, batch: 64, learning_rate: 0.01}
    learner.rl: &small-rl {critic_hidden: [32, 32], warm_up: 500, critic_warm_up: 50, batch: 64, steps: 256, discount: 0.9, updates_per_step: 0.05}
  arms:
    quality-only: {learner: {name: qd-pg, diversity_members: null}}
    qd-pg: {learner: {name: qd-pg, diversity_members: {transitions: 512, <<: *steps}}}

action-search: # Search finds the higher of two peaks, where a gradient stays on the lower.
  settings:
    env_steps: 3000
    imports: [two_peaks.py]
    genome: {name: two-peaks}
    learner: {network: {hidden: [32, 32]}, critic_hidden: [32, 32], steps: 256, warm_up: 256, critic_warm_up: 100, batch: 64, updates_per_step: 0.25, critic_learning_rate: 0.005}
  arms:
    td3: {learner: {name: td3, noise: 0.5}}
    qt-opt: {learner: {name: qt-opt, noise: 0.5}}
    grac: {learner: {name: grac, noise: 0.5, action_search: {std: 1}}}
    eas-rl: {learner: {name: eas-rl, noise: 0.5, action_search: {std: 1}}}
    sac: {learner: {name: sac, target_entropy: 0}}
    sac-cepo: {learner: {name: sac-cepo, target_entropy: 0, action_search: {std: 1}}}

teams: # Members that cooperate beat the same learners alone, when the reward comes at the end.
  settings:
    env_steps: 20_000
    genome: {name: point}
    learner.network.hidden: [16, 16]
    learner.shaping.delayed: true
  arms:
    td3: {learner: &td3 {name: td3, <<: *small-rl, discount: 0.99}}
    team: {learner: {name: team, learners: [*td3], episodes: 1}}
    p3s: {learner: {name: p3s, learners: [*td3], episodes: 1}}
    dvd: {learner: {name: dvd, learners: [*td3], episodes: 1}}
    sac: {learner: &sac {<<: *td3, name: sac}}
    ppo: {learner: &ppo {name: ppo, steps: 256, minibatch: 64, critic_hidden: [32, 32]}}
    cem: {learner: cem}
    cspc: {learner: {name: cspc, learners: [*sac, *ppo, cem], episodes: 1}}

controlled: # Q-learning's choice of moves beats fixed parameters, and a random choice among the same moves.
  settings: {env_steps: 10_000, genome: {name: point}, learner.network.hidden: [8], learner.search: {size: 12, spread: 0.01}}
  arms:
    de: {learner: de}
    random-de: {learner: {name: rl-de, search: {control: null}}}
    rl-de: {learner: rl-de}
    pso: {learner: pso}
    random-pso: {learner: {name: rl-pso, search: {control: null}}}
    rl-pso: {learner: rl-pso}

hyperparameters: # Evolution recovers from learning rates that are 300 times too low.
  settings:
    env_steps: 30_000
    genome: {name: point}
    learner: {<<: *small-rl, network: {hidden: [16]}, steps: 128, actor_learning_rate: 3.0e-6, critic_learning_rate: 3.0e-6}
    stages.score: {episodes: 1, confirm: 0, every: 1}
  arms:
    td3: {learner: td3, stages.score.keep_best: true, stages.train.updates: 4}
    searl: {extends: searl, stages.populate.pairs: 4, stages.train.updates: 1, stages.exploit.factor: 0.8}
    oht-es: {extends: oht-es, stages.tune.sigma: 1}

objectives: # RL learners enlarge NSGA-II's front of speed against energy.
  metric: hypervolume
  settings: {<<: *walk, env_steps: 300_000}
  arms:
    nsga2: {learner: {name: nsga2, search: {size: 16}}}
    mopderl: {learner: {name: mopderl, search: {crossover: neurons}, rl: {updates_per_step: 0.02, batch: 128}}}

equal-time: # Which learner to choose on a fast engine: each with its defaults, for 20 seconds on one core.
  settings: {minutes: 0.33, genome: {name: walker, terrain: {name: stock}, horizon: 300}}
  arms: {ppo: {learner: ppo}, es: {learner: es}, sac: {learner: sac}}

equal-steps: # Which learner to choose where steps are scarce.
  settings: {<<: *pendulum, env_steps: 40_000}
  arms: {ppo: {learner: {name: ppo, steps: 2048}}, es: {learner: {name: es, directions: 4}}, sac: {learner: sac}}
