"""Probes for the hidden node."""
