"""Change one edge inside a model, and measure what else changes."""
