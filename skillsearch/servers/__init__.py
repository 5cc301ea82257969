"""The MCP server and the HTTP server, and what they share."""

STORED_VECTORS_WAIT_S = 0.2  # at start-up; past it, a server answers by keyword until the vectors are ready
