"""Lookup in a listed graph."""
