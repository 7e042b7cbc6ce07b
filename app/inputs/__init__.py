"""What callers send, turned into one validated columnar batch."""
