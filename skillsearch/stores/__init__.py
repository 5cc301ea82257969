"""Keeping and finding vectors: a small protocol, and one module for each back end."""
