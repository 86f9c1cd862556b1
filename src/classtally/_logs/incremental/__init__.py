"""`--update` and `watch`: counting each row of a growing, rotating log once. docs/watch.md has the rules.

A round surveys the files, matches each changed one with the state's ledger, counts what is new, and saves the counts
and the ledger in one write.
"""
