"""Intervals, differences and agreement between raters."""
