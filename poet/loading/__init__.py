"""Resolve what users name: configs and their layers, agents and courses."""
