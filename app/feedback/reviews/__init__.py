"""Decisions that people make about predictions which a policy sent to review."""
