"""Planted models, whose right verdicts are known, and the study that tries the verdicts on them."""
