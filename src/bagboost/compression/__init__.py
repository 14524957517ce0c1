"""Pruning and distillation of fitted ensembles."""
