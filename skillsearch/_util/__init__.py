"""Plumbing for files on disk: where they live, how they are replaced and locked, and mapped arrays."""
