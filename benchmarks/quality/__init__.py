"""Accuracy, coverage and the quality of diagnoses and explanations."""
