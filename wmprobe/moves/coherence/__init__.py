"""The coherence tests on an automaton."""
