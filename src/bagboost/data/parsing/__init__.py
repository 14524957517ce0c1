"""Parsing text cells as numbers, dates and durations."""
