"""Skills for the Claude Agent SDK. A menu is a prompt hook's context, so the session's transcript keeps it.

Claude Code's `Skill` tool knows only its own folders, so the model loads skills through an in-process MCP server.
"""

import asyncio
import json
import re
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from skillsearch.errors import InputError, needs_extra
from skillsearch.integrations._base import SEARCH_TOOL, Bridge, Skills, Step
from skillsearch.integrations._conversation import CLOSE, OPEN, Message, from_user, text_of
from skillsearch.routing.observer import end_turn, unobserved
from skillsearch.routing.prompt import ASCII_CHARS_PER_TOKEN
from skillsearch.routing.router import SkillRouter, may_observe
from skillsearch.routing.turns import BoundedDict
from skillsearch.sdk.runtime import as_list
from skillsearch.tools.registry import ToolSpec

with needs_extra("claude-agent-sdk"):
    from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, SdkMcpTool, create_sdk_mcp_server

SERVER = "skills"
PREFIX = f"mcp__{SERVER}__"
MAX_CONTEXT = 10_000  # UTF-16 units from one hook. Claude Code swaps more for a preview, so several hooks share a menu
_BEFORE_TOOL_NAME = re.compile(r"(\bcall |, which |_skill or )(?=(?:load_skill|use_skill|skill_search)\b)")


def install(
    agent: ClaudeAgentOptions,
    skill_dirs: Skills = None,
    enable_skill_loader: bool = True,
    inject_skill_body: bool = False,
    **options: Any,
) -> ClaudeAgentOptions:
    """Give each session with the options `agent` menus of skills, let the model load them, and return the same options.

    Claude Code goes on listing and loading only the skills that `agent.skills` names. A view function gets a hook's
    input. For the other arguments, see `skillsearch.integrations`.
    """
    if not isinstance(agent.mcp_servers, dict) or SERVER in agent.mcp_servers:
        raise InputError(f"mcp_servers must be a dict with no server called {SERVER!r}; install only once")
    left_to_claude = agent.skills if isinstance(agent.skills, list) else []
    if left_to_claude and not isinstance(options.get("router", skill_dirs), SkillRouter):
        options["deny"] = [*left_to_claude, *as_list(options.get("deny") or ())]
    if skill_dirs is None and not options.keys() & {"service", "view", "router"}:
        options.setdefault("project_dir", agent.cwd)
    bridge = Bridge(skill_dirs, enable_skill_loader, inject_skill_body, options)
    sessions = _Sessions(bridge)

    router = bridge.router
    tokens = router.listing_token_budget + router.menu_token_budget
    tokens += router.budgets.body_token_budget if inject_skill_body else 0
    count = 2 * int(tokens * ASCII_CHARS_PER_TOKEN / MAX_CONTEXT + 1)  # a part ends at a line, so it may be half empty
    parts: list[Any] = [partial(sessions.add_context, index, count) for index in range(count)]
    ours: dict[Any, HookMatcher] = {"UserPromptSubmit": HookMatcher(hooks=parts)}
    ours["SessionStart"] = HookMatcher("compact", parts)
    if bridge.tools:
        ours["PreToolUse"] = HookMatcher("|".join(PREFIX + name for name in bridge.tools.names()), [sessions.allow])
        server: Any = create_sdk_mcp_server(SERVER, tools=[sessions.tool(spec) for spec in bridge.tools])
        agent.mcp_servers = {**agent.mcp_servers, SERVER: server | {"alwaysLoad": True}}  # not behind its tool search
    own: dict[Any, list[HookMatcher]] = agent.hooks or {}
    if may_observe(router):  # the program's own hook may send the model back to work
        ours["Stop"] = HookMatcher(hooks=[partial(sessions.stop, bool(own.get("Stop")))])
    agent.hooks = own | {event: [*own.get(event, ()), matcher] for event, matcher in ours.items()}
    if agent.skills is None and agent.setting_sources is None:
        agent.setting_sources = ["user", "project", "local"]  # the default, which setting `skills` would narrow
    agent.skills = left_to_claude
    return agent


class _Sessions:
    """The hooks and tools of every session that one options object starts."""

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._routing_ids: BoundedDict[str] = BoundedDict()  # by session
        self._menus: BoundedDict[asyncio.Task[list[str]]] = BoundedDict(256)  # in parts, by event
        self._calls: BoundedDict[dict[str, Any]] = BoundedDict()

    async def add_context(self, index: int, count: int, event: Any, event_id: str | None, context: Any) -> Any:
        """One part of the event's menu. Claude Code calls the hooks of all parts at once."""
        menu = self._menus.get(event_id) or self._menus.put(event_id, asyncio.create_task(self._write_parts(event)))
        parts = await menu
        if index >= len(parts):
            return {}
        text = parts[index] if index + 1 < count else "\n".join(parts[index:])
        return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], "additionalContext": text}}

    async def _write_parts(self, event: Any) -> list[str]:
        return _split(_with_full_names(await self._write_menu(event)))

    async def _write_menu(self, event: Any) -> str:
        if event["hook_event_name"] == "SessionStart":
            return await self._bridge.alisting(event) if self._bridge.sends_listing else ""
        history = await asyncio.to_thread(_read_transcript, event["transcript_path"])
        asked = from_user([event["prompt"], *event.get("attachments", ())])
        # A session that is not saved has no transcript.
        step = Step(has_history=bool(history) or not self._routing_ids.get(event["session_id"]))
        prepared = await self._bridge.aprepare([*history, asked], event, step)
        self._routing_ids.put(event["session_id"], prepared.routing_id)
        return prepared.menu

    async def allow(self, event: Any, tool_use_id: str | None, context: Any) -> Any:
        """Skip the permission prompt. A tool gets nothing but its arguments, so they carry a key to the event."""
        key = uuid.uuid4().hex
        self._calls.put(key, event)
        decision = {"permissionDecision": "allow", "updatedInput": {**event["tool_input"], "event": key}}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}

    async def stop(self, may_go_on: bool, event: Any, event_id: str | None, context: Any) -> Any:
        end_turn(self._routing_ids.get(event["session_id"]), may_go_on)
        return {}

    def tool(self, spec: ToolSpec) -> SdkMcpTool[Any]:
        async def call(arguments: dict[str, Any]) -> dict[str, Any]:
            event = self._calls.get(arguments.pop("event", None))
            routing_id = self._routing_ids.get(event["session_id"]) if event else None
            with unobserved("agent_id" in (event or ())):
                text = await self._bridge.acall(event, routing_id, spec.name, arguments)
            return {"content": [{"type": "text", "text": _with_full_names(text)}]}

        description = f"{spec.description} {self._bridge.line}" if spec.name == SEARCH_TOOL else spec.description
        schema = {**spec.input_schema, "additionalProperties": True}  # for the key; the bridge checks the others
        return SdkMcpTool(spec.name, _with_full_names(description), schema, call)


def _with_full_names(text: str) -> str:
    """Where `text` tells the model to call a tool, use the name that Claude Code gives it."""
    return _BEFORE_TOOL_NAME.sub(rf"\1{PREFIX}", text)


def _split(menu: str) -> list[str]:
    """Parts that each fit a hook, cut between lines where possible."""
    size = max(MAX_CONTEXT - sum(char > "\uffff" for char in menu), MAX_CONTEXT // 2)
    return ["".join(groups) for groups in re.findall(rf"(?s)(.{{1,{size}}})(?:\n|\Z)|(.{{{size}}})", menu)]


def _read_transcript(path: str) -> list[Message]:
    """The conversation since its last compaction. The format is not documented, so a row that is odd is skipped."""
    messages: list[Message] = []
    with suppress(OSError), Path(path).open("rb") as file:
        for line in file:
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                row = json.loads(line)
                if row.get("subtype") == "compact_boundary":
                    messages = [Message()]
                elif row["type"] == "attachment" and row["attachment"]["type"] == "hook_additional_context":
                    text = "\n".join(row["attachment"]["content"])
                    if text.startswith(OPEN):
                        messages.append(Message(menu=text))
                    elif messages[-1].menu and not messages[-1].menu.endswith(CLOSE):
                        messages[-1] = Message(menu=f"{messages[-1].menu}\n{text}")
                elif row["type"] == "user" and not (row.get("isMeta") or row.get("isCompactSummary")):
                    content = row["message"]["content"]
                    blocks = content if isinstance(content, list) else []
                    results = [block.get("content") for block in blocks if block["type"] == "tool_result"]
                    messages.append(Message(results=text_of(results)) if results else from_user(content))
    return messages
