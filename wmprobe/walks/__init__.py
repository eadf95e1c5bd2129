"""Analyses of models that continue a random walk."""
