"""What is kept of an incident: its record, snapshot and clip, and for how long."""
