"""The running service: cameras, their turns at the model, and the events that result."""
