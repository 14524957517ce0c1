"""Benchmarks of individual features."""
