"""Erasing what ties records to one person, while their numbers and the chain stay whole."""
