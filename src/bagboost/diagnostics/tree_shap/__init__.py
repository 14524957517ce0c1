"""Compiled kernels for path-dependent TreeSHAP. `quadrature` has the entry point and defines the notation."""
