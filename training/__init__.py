"""Makes the default encoder's adapter. See README.md beside this file."""
