"""Readers for replies made elsewhere, one a format. `read.py` picks the reader and checks what it gives."""
