"""Permutation importance and partial dependence."""
