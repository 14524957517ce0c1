"""Growing one tree. `tree_grower.py` is the entry point."""
