"""From cameras and files to frames at the rate and size that a model wants."""
