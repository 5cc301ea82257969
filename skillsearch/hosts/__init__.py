"""Claude Code, Codex and Cursor: the prompt hook and `setup`."""
