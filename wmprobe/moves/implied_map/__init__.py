"""The map that a model's sequences imply."""
