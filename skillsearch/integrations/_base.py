"""What every framework integration shares: route a turn and answer its tool calls, without ever raising."""

import json
import logging
import uuid
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from skillsearch._util.paths import StrPath
from skillsearch.errors import InputError
from skillsearch.routing.loader import switched_off
from skillsearch.routing.model_tools import load_skill_tool, use_skill_tool
from skillsearch.routing.router import SkillRouter
from skillsearch.service import SkillsService
from skillsearch.tools.registry import Arguments, ToolRegistry

logger = logging.getLogger(__name__)

SkillDirs = StrPath | Iterable[StrPath] | None


class Routed(NamedTuple):
    routing_id: str | None = None
    prompt: str = ""

    def after(self, stable: str | None) -> str:
        """The menu goes last, so that a provider's cache of the prompt's start stays good."""
        return "\n\n".join(filter(None, [stable, self.prompt]))

    def after_blocks(self, stable: str | list[Any] | None) -> str | list[Any]:
        """A list of content blocks may carry cache marks, so it gets one more block."""
        return [*stable, {"type": "text", "text": self.prompt}] if isinstance(stable, list) else self.after(stable)


class Bridge:
    def __init__(
        self,
        skill_dirs: SkillDirs,
        enable_skill_loader: bool,
        inject_skill_body: bool,
        *,
        enable_use_skill: bool = False,
        service: SkillsService | None = None,
        router: SkillRouter | None = None,
        **router_options: Any,
    ) -> None:
        if sum(source is not None for source in (skill_dirs, service, router)) > 1 or (router and router_options):
            raise InputError("pass only one of skill_dirs, service and router; give a router its options yourself")
        self.router = router or SkillRouter(service or SkillsService(skill_dirs), **router_options)
        self._inject = inject_skill_body
        self._makers = []
        if enable_skill_loader and not switched_off("SKILLSEARCH_LOAD_SKILL_TOOL"):
            self._makers.append(load_skill_tool)
        if enable_use_skill or self.router.runner is not None:
            self._makers.append(use_skill_tool)
        self.tools = self._tools(None)

    def check_names(self, existing: Iterable[object]) -> None:
        """Refuse an agent whose own tools clash with these."""
        for name in existing:
            if name in self.tools.names() or name in ("skill_search", "skill_get", "skill_list"):
                raise InputError(
                    f"the agent already has the tool {name}; install once, and without the knowledge tools"
                )

    def route(self, query: str) -> Routed:
        try:
            route = self.router.smart_route(query, tools=self.tools.names(), inject=self._inject)
        except Exception as error:
            return _without_skills(error)
        return Routed(route["routing_id"], route["prompt"])

    async def aroute(self, query: str) -> Routed:
        try:
            route = await self.router.asmart_route(query, tools=self.tools.names(), inject=self._inject)
        except Exception as error:
            return _without_skills(error)
        return Routed(route["routing_id"], route["prompt"])

    def call(self, routing_id: str | None, name: str, arguments: Arguments) -> str:
        return _as_text(self._tools(routing_id).call_sync(name, arguments))

    async def acall(self, routing_id: str | None, name: str, arguments: Arguments) -> str:
        return _as_text(await self._tools(routing_id).call(name, arguments))

    def _tools(self, routing_id: str | None) -> ToolRegistry:
        return ToolRegistry(make(self.router, routing_id) for make in self._makers)


def text_of(content: object) -> str:
    """The text of a message's content: a string, or a list of strings and parts, of which some have a `text`."""
    if isinstance(content, list | tuple):
        return "\n".join(filter(None, map(text_of, content)))
    text = content.get("text") if isinstance(content, Mapping) else content
    return text if isinstance(text, str) else ""


def _without_skills(error: Exception) -> Routed:
    logger.warning("routing failed, so this turn has no skills: %s", error, exc_info=error)
    return Routed(uuid.uuid4().hex)  # a turn of its own, or its loads would spend another run's budget


def _as_text(result: dict[str, Any]) -> str:
    return str(result["result"]) if "result" in result else json.dumps(result, ensure_ascii=False, default=str)
