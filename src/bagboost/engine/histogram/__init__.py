"""Binned rows and their gradient histograms. `layout.py` describes the memory layout."""
