"""Trainers that boost any base learner."""
