"""The kernels of a boosting iteration."""
