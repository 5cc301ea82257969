"""What users keep: sessions, usage, learnings and trust, in SQLite and keyed by project."""
