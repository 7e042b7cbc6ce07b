"""Calibrations: held-out examples and the thresholds computed from them."""
