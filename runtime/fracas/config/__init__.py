"""Settings: what they are, and reading them from YAML."""
