"""Answering items: predictors, the predict pipeline, its stored requests, and their indexes."""
