"""Installing, updating and forking skills from sources."""
