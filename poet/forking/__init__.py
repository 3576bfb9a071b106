"""Start a run from another run's checkpoint, with changed settings."""
