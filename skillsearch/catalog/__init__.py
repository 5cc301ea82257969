"""Everything that writes skills: sources, install, the lock file, authoring, export and learned procedures."""
