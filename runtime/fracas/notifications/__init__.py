"""Queueing alerts until their destinations have them."""
