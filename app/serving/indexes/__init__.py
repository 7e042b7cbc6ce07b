"""Indexes over predictions. Derived from the records behind the commit; never the truth."""
