"""Interventions change an arm: its prompt, its examples or its weights. Each kind has one file."""
