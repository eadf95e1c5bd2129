"""Reading a walk against recalling a graph."""
