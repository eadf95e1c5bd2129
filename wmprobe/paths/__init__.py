"""Analyses of models that answer a query with a path."""
