"""Metrics of the recent rows of a stream."""
