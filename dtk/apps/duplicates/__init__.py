"""Near-duplicates: the join, and what the command writes of it."""
