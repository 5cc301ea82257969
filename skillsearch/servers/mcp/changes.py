"""Tells MCP clients when the list of tools or of resources has changed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourcesListChanged, ToolsListChanged
from mcp.shared.exceptions import MCPError

from skillsearch.errors import SkillSearchError
from skillsearch.servers.mcp.startup import Startup

POLL_S = 1.0


class ListChanges:
    """Clients of protocol 2026-07-28 and later subscribe through `listen`. Earlier ones are passed to `tell`."""

    def __init__(self, startup: Startup) -> None:
        self._startup, self._bus = startup, InMemorySubscriptionBus()
        self._sessions: list[ServerSession] = []
        self.listen = ListenHandler(self._bus)

    def tell(self, session: ServerSession) -> None:
        """Notify this client from now on."""
        self._sessions.append(session)

    @asynccontextmanager
    async def watching(self, server: object) -> AsyncIterator[None]:
        """The server's lifespan."""
        task = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            task.cancel()

    async def _watch(self) -> None:
        tools: list[str] = []
        skills = None
        await self._startup.wait_until_loaded()
        while True:
            with suppress(SkillSearchError, MCPError):  # a request reports it
                agent = await self._startup.loaded()
                # `visible` is the same object until a skill changes.
                known_skills, skills = skills, await asyncio.to_thread(getattr, agent.service, "visible")
                known_tools, tools = tools or agent.tools.names(), (await self._startup.tools()).names()
                if tools != known_tools:
                    await self._bus.publish(ToolsListChanged())
                    await asyncio.gather(*(session.send_tool_list_changed() for session in self._sessions))
                if known_skills is not None and skills is not known_skills:
                    await self._bus.publish(ResourcesListChanged())
                    await asyncio.gather(*(session.send_resource_list_changed() for session in self._sessions))
            await asyncio.sleep(POLL_S)
