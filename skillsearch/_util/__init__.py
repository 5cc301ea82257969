"""Plumbing that knows nothing of skills: folders, files, mapped arrays, processes and text checks."""
