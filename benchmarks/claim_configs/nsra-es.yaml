extends: es.yaml
learner:
  name: nsra-es
  network: {hidden: [8]}
  es: {directions: 12, sigma: 0.1, learning_rate: 0.05}
  centres: 2
  patience: 1
