"""Metrics: pure functions of a snapshot's tables."""
