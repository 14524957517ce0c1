"""Fitting the base estimators of an ensemble: built-in trees, or copies of any estimator."""
