"""Gradient boosting estimators."""
