"""Which activations carry a context edge to the next node."""
