"""TD3 and SAC."""
