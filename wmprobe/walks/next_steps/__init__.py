"""Whether the next step is legal."""
