"""Folders to skills: discovery, frontmatter, host conventions and lint."""
