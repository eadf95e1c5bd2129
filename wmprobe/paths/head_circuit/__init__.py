"""The few heads that carry a context edge."""
