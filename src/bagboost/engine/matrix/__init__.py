"""The feature matrix, and how kernels read it."""
