"""The search for weak slices, as numbers only. docs/find.md explains the method. Start with `searching`.

searching  finds one slice a round, given those before it
scanning   the best conditions that some tables offer
evidence   how unlikely a slice's loss is
measures   what each outcome costs a metric, and the metric's value on some rows
outcomes   what became of a row: its hits, misses and false alarms
rows       the binned rows, and the passes over them
slices     columns, conditions, and what each costs the p-value
edges      where to cut numbers and times
spool      arrays in a temporary file
"""
