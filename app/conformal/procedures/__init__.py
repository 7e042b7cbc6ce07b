"""Procedures turn calibration scores into thresholds with a guarantee, and answer items with them."""
