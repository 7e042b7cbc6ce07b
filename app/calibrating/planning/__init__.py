"""Questions to ask before calibrating. Nothing here is stored."""
