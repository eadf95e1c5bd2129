"""Verdicts on GraphICL's three assumptions and its linear account, for any kind of reader."""
