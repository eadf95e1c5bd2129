"""The one job, the verdicts, and the page."""
