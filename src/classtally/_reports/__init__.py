"""Reports: a result becomes one typed summary, the summary one outline, and the outline a file in some format.

`report.make_reports` is the way in, and `formats.py` has a row for each format. Labels always stay text.
"""
