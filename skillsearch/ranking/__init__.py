"""Turning a query and an index into scored matches. No file or network access."""
