"""Objects built from several states, or from one read in another way."""
