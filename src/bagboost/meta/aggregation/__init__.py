"""Combining the predictions of base estimators."""
