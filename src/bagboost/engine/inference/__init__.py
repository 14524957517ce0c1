"""Prediction with fitted trees. Start at `predictor.py`, which chooses between the row and the block path."""
