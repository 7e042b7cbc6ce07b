"""Metrics and logs. Neither ever holds an API key or the data that a caller sent."""
