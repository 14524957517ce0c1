"""Threads, and collective operations over partitions of rows."""
