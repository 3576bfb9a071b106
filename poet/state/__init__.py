"""Typed state that several stages or components share. `World.get_state` returns it by class."""
