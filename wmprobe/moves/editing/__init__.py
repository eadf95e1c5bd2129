"""Edits of the hidden node."""
