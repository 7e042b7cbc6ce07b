"""Checking that the records are as they were sealed, and that all else follows from them."""
