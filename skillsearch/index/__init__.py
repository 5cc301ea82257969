"""What is stored about a catalog, and how it is brought up to date."""
