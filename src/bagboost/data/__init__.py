"""User tables, targets and weights as validated datasets."""
