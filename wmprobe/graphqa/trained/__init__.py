"""A small transformer trained on episodes of solved graph questions, and the ideal learner."""
