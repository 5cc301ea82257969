"""The prompt hook and `setup`. What differs between hosts is in `loading/hosts/`."""
