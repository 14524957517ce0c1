"""Ensembles of copies of one base estimator."""
