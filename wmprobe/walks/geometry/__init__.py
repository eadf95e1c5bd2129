"""The layout of the nodes' states along a walk."""
