"""Parse YAML and validate it as a `Config`."""
