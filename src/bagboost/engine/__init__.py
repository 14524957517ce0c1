"""The tree kernels. This package knows only NumPy and Numba."""
