"""The tool registry, and the tools that go in it."""
