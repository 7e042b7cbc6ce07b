"""Comparisons of scores on development data, and the guard that keeps that data out of calibration."""
