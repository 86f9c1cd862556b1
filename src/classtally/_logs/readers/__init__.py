"""A reader for each format. Each turns an open file into `Records`, and is imported when a file needs it."""
