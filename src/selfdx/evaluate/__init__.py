"""Evaluation: probes ask, judges score, and the scores become rates with intervals."""
