"""Pictures of courses and walkers, drawn from their geometry so that any terrain or body appears."""
