"""Turning whatever the user passed into plain arrays. A library is touched only if the input is its own."""
