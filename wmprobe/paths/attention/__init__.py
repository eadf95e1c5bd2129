"""Attention in the graph's terms."""
