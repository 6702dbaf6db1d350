"""Adapting the verifier to each camera."""
