"""What one value in a log means: a label, a number, a time, or a match for a filter."""
