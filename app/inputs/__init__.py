"""Turns the JSON and the files that callers send into one validated columnar batch."""
