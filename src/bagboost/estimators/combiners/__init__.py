"""Ensembles of different base estimators."""
