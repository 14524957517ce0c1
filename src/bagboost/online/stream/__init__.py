"""Encoding the rows of a stream."""
