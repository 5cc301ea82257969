"""Git sources: their addresses, local mirrors and search."""
