"""Thin edges for other programs: MCP, HTTP, the prompt hook, and registering them with a host."""
