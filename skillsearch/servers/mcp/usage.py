"""Counts the MCP server's searches and loads in the project's usage log."""

from contextlib import suppress
from pathlib import Path

from skillsearch.errors import StateError
from skillsearch.state import usage
from skillsearch.state.offers import OfferStore


class McpUsage:
    """A search is a turn that offers its results. A load belongs to the search, or else the hook, that offered it."""

    def __init__(self, project: Path) -> None:
        self._log, self._hook_offers = usage.UsageLog(project), OfferStore(project)
        self._offered_in: dict[str, str] = {}

    def log_search(self, names: list[str]) -> None:
        """Log a search that found these skills."""
        if usage.is_enabled():
            self._offered_in |= dict.fromkeys(names, self._log.record_turn(names))

    def log_load(self, name: str) -> None:
        """Log that a skill's instructions were read."""
        if usage.is_enabled():
            routing_id = self._offered_in.pop(name, None)
            with suppress(StateError):
                routing_id = routing_id or self._hook_offers.recent_routing_id(name)
            self._log.record(routing_id or usage.new_routing_id(), "loaded", name)
