"""Writing examples: the rows that a user teaches, and those that the user's own model writes."""
