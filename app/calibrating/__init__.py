"""Everything that comes before serving: calibrations, comparisons of scores, and planning."""
