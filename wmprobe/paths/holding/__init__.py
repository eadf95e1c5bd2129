"""Does the model hold the graph, and where? A read-out finds it, and an edit shows its use."""
