# The point task with a trap, whose far wall has a return of 45.
extends: base.yaml
env_steps: 500_000
genome: &trap {name: point, trap: true}
held_out: {suite: {courses: {trap: *trap}}, every_steps: 10_000, episodes: 20}
learner: {name: es, network: {hidden: [8]}, directions: 12, sigma: 0.1, learning_rate: 0.05}
