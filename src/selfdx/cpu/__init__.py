"""Code that only makes a CPU faster. Nothing here runs on a GPU."""
