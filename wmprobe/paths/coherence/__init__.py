"""Does the behaviour fit one consistent graph? The tests of Vafa et al. 2024."""
