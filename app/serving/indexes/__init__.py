"""The indexes over predictions. They are derived from sealed records, and are never the truth."""
