"""Alarms: running the drift tests as outcomes arrive, and keeping what they find as records."""
