"""What users hold: the four kinds of accumulator on one base, their results, and `load`."""
