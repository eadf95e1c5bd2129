"""Layout against copying."""
