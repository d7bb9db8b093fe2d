"""Data: reading and checking cases, and building training examples from them."""
