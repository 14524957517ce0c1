"""Recognizing the rows that a model was trained on."""
