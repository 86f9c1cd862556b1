"""`find_slices`: the log pipeline reads the rows once, and `_analysis.search` searches their codes. Start with `run`.

run        the function, and the steps that it shares with the command
describing the summary that reports are made of
examples   a second reading, for a finding's wrong rows
locating   where the rows of a join lie
choosing   which columns are read, and why the others are not
request    what is asked for, and its checks
gathering  the counted rows, as codes in a temporary file and then as bins
outcomes   each row's hits, misses and false alarms
binning    a column's bins, and how conditions on them are spelled
column     a column's values, and whether it is worth searching
cells      what single values are: text, numbers or times
listing    which columns the files have
"""

from classtally._logs.find.run import find_slices

__all__ = ["find_slices"]
