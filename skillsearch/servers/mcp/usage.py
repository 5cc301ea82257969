"""Counts the MCP server's searches and loads in the project's usage log."""

from contextlib import suppress
from pathlib import Path

from skillsearch.errors import StateError
from skillsearch.state.offers import OfferStore
from skillsearch.state.usage import UsageRecorder, new_routing_id


class McpUsage:
    """A search is a turn that offers its results. A load belongs to the search, or else the hook, that offered it."""

    def __init__(self, project: Path) -> None:
        self._recorder = UsageRecorder(project)
        self._hook_offers = OfferStore(project)
        self._offered_in: dict[str, str] = {}

    def log_search(self, names: list[str]) -> None:
        routing_id = new_routing_id()
        self._recorder.record_turn(routing_id, names)
        self._offered_in |= dict.fromkeys(names, routing_id)

    def log_load(self, name: str) -> None:
        routing_id = self._offered_in.pop(name, None)
        with suppress(StateError):
            routing_id = routing_id or self._hook_offers.recent_routing_id(name)
        self._recorder.record_load(routing_id or new_routing_id(), name)
