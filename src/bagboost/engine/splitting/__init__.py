"""Finding the best split of a node. `split_finder.py` is the entry point."""
