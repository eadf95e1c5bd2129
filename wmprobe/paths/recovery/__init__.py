"""The graph that a model behaves as, from its outputs alone."""
