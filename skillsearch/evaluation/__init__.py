"""Measures how well a catalog's own labelled queries find their skills."""
