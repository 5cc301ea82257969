"""What the MCP server answers from. It opens on a thread, so the handshake waits for no import, index or model."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR

from skillsearch._util.protocols import Closing
from skillsearch.errors import SkillSearchError, StateError
from skillsearch.servers import STORED_VECTORS_WAIT_S
from skillsearch.state.offers import OfferStore
from skillsearch.state.usage import UsageRecorder, new_routing_id
from skillsearch.tools.corpus import corpus_tools
from skillsearch.tools.registry import ToolRegistry

if TYPE_CHECKING:
    from skillsearch.agent import SkillAgent
    from skillsearch.catalog.catalog import SkillCatalog

logger = logging.getLogger(__name__)

Opened = tuple["SkillAgent", "SkillCatalog"]


class McpUsage:
    """A search is a turn that offers its results. A load belongs to the search or the hint that last offered it."""

    def __init__(self, project: Path) -> None:
        self._recorder = UsageRecorder(project)
        self._offers = OfferStore(project)

    def log_search(self, names: list[str]) -> None:
        routing_id = new_routing_id()
        self._recorder.record_turn(routing_id, names)
        with suppress(StateError):
            if names and self._recorder.is_on:  # the hook needs it too, since the host may do the loading
                self._offers.note_search(names, routing_id)

    def log_load(self, name: str) -> None:
        if not self._recorder.is_on:
            return
        routing_id = None
        with suppress(StateError):
            routing_id = self._offers.recent_routing_id(name)
        self._recorder.record_load(routing_id or new_routing_id(), name)


class Startup(Closing):
    """The server's agent and catalog, once `open_agent` has made them. `close` closes both, and the agent's service.

    The catalog's tools join the agent's once the project has sources. With `allow_install` they join at once, and so
    do the tools that write.
    """

    usage: McpUsage  # set before `tools` or `loaded` returns

    def __init__(self, open_agent: Callable[[], Opened], allow_install: bool = False) -> None:
        self._open_agent = open_agent
        self._allow_install = allow_install
        self._opened: Future[Opened] = Future()
        self._loaded: Future[None] = Future()
        for future in (self._opened, self._loaded):
            future.set_running_or_notify_cancel()  # one cancelled request must not cancel it for the others
        self.begin = cache(threading.Thread(target=self._run, name="skillsearch-start", daemon=True).start)

    async def tools(self) -> ToolRegistry:
        """The tools as they are now. It does not wait for the skills to be read."""
        self.begin()
        agent, catalog = await asyncio.wrap_future(self._opened)
        await asyncio.to_thread(self._add_corpus_tools, agent, catalog)
        return agent.tools

    async def loaded(self) -> "SkillAgent":
        """The agent, once it can answer by keyword."""
        self.begin()
        await self.wait_until_loaded()
        return self._opened.result()[0]

    async def wait_until_loaded(self) -> None:
        """Wait for `loaded` without beginning the work."""
        if not self._loaded.done():
            await asyncio.wrap_future(self._loaded)

    def close(self) -> None:
        if self._opened.done() and not self._opened.exception():
            agent, catalog = self._opened.result()
            for part in (agent, agent.service, catalog):
                part.close()

    def _run(self) -> None:
        try:
            agent, catalog = self._open_agent()
            self.usage = McpUsage(agent.service.cwd)
            self._add_corpus_tools(agent, catalog)
            self._opened.set_result((agent, catalog))
            agent.service.load(STORED_VECTORS_WAIT_S)
        except Exception as error:  # after a failed load, each call tries again and reports why it cannot
            logger.error("%s", error)
            if not self._opened.done():
                self._opened.set_exception(MCPError(INTERNAL_ERROR, str(error)))
            return
        finally:
            self._loaded.set_result(None)
        with suppress(SkillSearchError):  # a search reports it
            agent.warmup(0)

    def _add_corpus_tools(self, agent: "SkillAgent", catalog: "SkillCatalog") -> None:
        try:
            if "search_skills" not in agent.tools and (self._allow_install or catalog.list_sources()):
                for spec in corpus_tools(catalog, self._allow_install):
                    agent.tools.register(spec, replace=True)
        except SkillSearchError as error:
            logger.warning("the project's sources are left out: %s", error)
