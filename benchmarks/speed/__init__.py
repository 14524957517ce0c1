"""Fit and prediction speed and memory, compared with other libraries."""
