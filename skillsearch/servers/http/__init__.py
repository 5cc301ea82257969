"""The HTTP server."""

from skillsearch.servers.http.app import create_app

__all__ = ["create_app"]
