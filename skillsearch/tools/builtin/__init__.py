"""The tools that ship with the library."""
