"""How often the answers are right, and the graph that they walk."""
