"""Mapping feature values to bins."""
