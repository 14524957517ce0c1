"""Hash-based random numbers, quantization and exact sums."""
