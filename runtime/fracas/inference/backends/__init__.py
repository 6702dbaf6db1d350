"""The things that can run a graph."""
