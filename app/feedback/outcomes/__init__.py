"""Outcomes: the true labels of predictions, when they arrive."""
