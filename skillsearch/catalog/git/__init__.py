"""Running the user's git, and reading its objects."""
