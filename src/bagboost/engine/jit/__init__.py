"""Compilation, caching and low-level intrinsics for kernels."""
