"""Speed, memory and accuracy, compared with other libraries. See docs/benchmarks.md."""
