"""The smallest automaton that a model of moves behaves as, from its outputs alone."""
