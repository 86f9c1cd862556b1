"""From files to a state. score.py is the entry point, and each room imports only those listed after it.

incremental/  `--update` and `watch`: which rows of a growing log are new
join/         the truth in one file, and the predictions in another
pipeline/     parse each wanted column, screen the rows, count those that are kept
readers/      a reader for each format: an open file becomes `Records`
options/      a row for each reading option
values/       what one value means
sources/      a row for each format; finding files, opening them, and cutting text into chunks

pyarrow and the other libraries are imported only by the input that needs them.
"""
