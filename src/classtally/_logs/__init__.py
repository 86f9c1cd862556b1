"""From files to a state: `sources` finds and opens them, `readers` makes `Records` of them, and `run` counts those.

pyarrow and the other libraries are imported only by the input that needs them.
"""
