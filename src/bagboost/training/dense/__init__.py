"""Trainers of linear models, nearest-neighbor models and multilayer perceptrons."""
