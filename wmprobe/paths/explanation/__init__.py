"""Why an answer is what it is, and what wrong answers have in common."""
