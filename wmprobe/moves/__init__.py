"""Analyses of models that see moves and never the node that they lead to."""
