"""The adjacency matrix, read from a model's generations, activations and weights."""
