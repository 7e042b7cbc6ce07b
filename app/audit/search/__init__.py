"""Finding, reading and replaying recorded predictions."""
