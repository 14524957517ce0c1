"""Folds, out-of-fold predictions and leaderboards."""
