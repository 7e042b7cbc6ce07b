"""Adaptive thresholds: the records of their adjustments, and the thresholds that those lead to."""
