"""What the tests share: real servers and databases, a client for them, and small data sets."""
