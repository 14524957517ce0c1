"""Trainers that average independently weighted copies of one base learner."""
