"""Getting alerts to people and machines beyond the console."""
