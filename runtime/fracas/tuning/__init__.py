"""Fitting each camera to its site: recorded scores, calibrations and trials."""
