"""Worlds given by rules: a start, legal moves and a step, with no list of states."""
