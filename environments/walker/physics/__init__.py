"""Box2D 2.3's time step for jointed walkers on static ground, with one module for each phase.

`world.step_walkers` calls the phases in order. A walker's persistent state is scalar (`state`). For the solver, walkers
are copied into the lanes of an `island`, which has many lanes on a CPU and one per thread on a GPU.
"""
