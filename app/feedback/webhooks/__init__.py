"""Webhooks: events that are stored with their causes, and then delivered at least once."""
