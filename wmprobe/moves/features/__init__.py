"""Probes and edits of the features of a world that is given by rules."""
