"""Errors, labels, files and locks: what every other package may use."""
