"""Stages that train one agent on many levels: domain randomisation, PLR, ACCEL and ADR."""
