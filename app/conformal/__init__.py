"""The mathematics of conformal prediction, and the policy. Nothing here knows HTTP, SQL or the clock."""
