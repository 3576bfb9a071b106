# EPG (Houthooft et al., 2018): evolve a loss with which new agents learn new tasks quickly.
iterations: 400
genome:
  name: point # Each lifetime has a random mass, and a goal within max_bearing of the x axis.
  max_bearing: 1
  objective: {name: loss, observations: 4, actions: 2, gradient_inputs: distribution, context_gain: 0.1}
learner:
  name: epg
  network: {name: mlp, hidden: [16], log_std: -1.5}
  history: 32
  episode_steps: 32
  minibatch: 8
  learning_rate: 0.01
  reward_scale: 0.5
stages:
  populate: {}
  evolve-loss:
    directions: 64
    batch: 64 # Fastest on one core. Divide it by the number of ranks.
    rounds: 4
    episodes: 1
    learning_rate: {start: 0.02, decay: 0.996, end: 0.002}
    guided_iterations: 10
