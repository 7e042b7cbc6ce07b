"""Metrics and logs. Neither ever holds a key, or what a caller sent."""
