"""Setting a box up: its configuration while it runs, finding cameras, checks and back-ups."""
