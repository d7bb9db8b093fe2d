"""Code that only makes a CPU faster. Nothing here runs on a GPU, and docs/benchmarks.md says what it is worth."""
