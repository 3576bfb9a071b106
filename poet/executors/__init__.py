"""Executors run jobs: on this process's threads, or across MPI ranks. Results never depend on which."""
