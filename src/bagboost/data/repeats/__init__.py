"""Rows that are repeated: copies that must not cross folds, and counts that stand for many rows."""
