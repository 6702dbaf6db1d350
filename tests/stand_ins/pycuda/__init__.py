"""A strict stand-in for pycuda 2024.1."""
