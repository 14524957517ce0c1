"""Algorithms for ensembles of arbitrary base estimators."""
