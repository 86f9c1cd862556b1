"""From `Records` to a state: parse each wanted column, screen the rows, and count those that are kept."""
