"""Backtests, which try a fixed and an adaptive threshold on history and store nothing."""
