"""The nodes' states in the plane."""
