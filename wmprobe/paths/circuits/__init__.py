"""The whole circuit of a step, and the order of a search."""
