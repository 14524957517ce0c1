"""Scores, calibration, fairness and learning curves."""
