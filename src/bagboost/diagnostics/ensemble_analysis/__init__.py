"""Diversity and the bias-variance decomposition."""
