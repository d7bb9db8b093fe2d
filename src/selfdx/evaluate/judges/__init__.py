"""Judges score a reply under a rubric. Each kind has one file."""
