"""Coverset against FastAPI wrappers of other conformal code, under wrk: `python -m benchmarks --help`."""
