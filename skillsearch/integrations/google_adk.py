"""Skills for Google's ADK, as a `SkillRegistry` behind its own skill tools. The session's state keeps the menus."""

import asyncio
import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from skillsearch.errors import InputError, SkillSearchError, needs_extra
from skillsearch.integrations._base import SEARCH_LINE, SEARCH_TOOL, Bridge, Skills, Step, find_skills
from skillsearch.integrations._conversation import Message, attachment, from_user, last_user_index
from skillsearch.loading.bundled import list_files, read_bundled
from skillsearch.render import escape, reveal, summary
from skillsearch.routing.observer import end_turn
from skillsearch.routing.prompt import BLOCK_HEADING
from skillsearch.routing.router import SkillRouter, may_observe
from skillsearch.routing.turns import BoundedDict
from skillsearch.skill import Skill

with needs_extra("google-adk"):
    from google.adk.agents import Context, LlmAgent
    from google.adk.agents.readonly_context import ReadonlyContext
    from google.adk.models.llm_request import LlmRequest
    from google.adk.skills import SkillRegistry, models
    from google.adk.skills.prompt import format_skills_as_xml
    from google.adk.tools._forwarding_artifact_service import ForwardingArtifactService
    from google.adk.tools.base_tool import BaseTool
    from google.adk.tools.skill_toolset import SkillDiscoveryMode, SkillToolset
    from google.genai.types import Content, Part

OTHER_AGENTS_TEXT = "For context:"  # ADK puts what other agents did in the user's role, after these words
INSTRUCTION_MARK = "<<<BEGIN_SYSTEM_INSTRUCTION>>>"  # and an instruction that follows a static one
FOLDERS = ("references/", "assets/", "scripts/")  # ADK reads no others


def install(
    agent: LlmAgent,
    skill_dirs: Skills = None,
    enable_skill_loader: bool = True,
    inject_skill_body: bool = False,
    **options: Any,
) -> LlmAgent:
    """Give each run of `agent` menus of skills and ADK's own skill tools, and return the same agent.

    A view function gets a `ReadonlyContext`. For the other arguments, see `skillsearch.integrations`.
    """
    bridge = Bridge(skill_dirs, enable_skill_loader, inject_skill_body, options)
    if "use_skill" in bridge.tools:
        raise InputError("ADK's skill tools have no use_skill, so leave out enable_use_skill and runner")
    for tool in agent.tools:
        name = "load_skill" if isinstance(tool, SkillToolset) else getattr(tool, "name", getattr(tool, "__name__", ""))
        bridge.check_names([name])
    routing_ids: BoundedDict[str] = BoundedDict()  # by invocation

    async def add_menus(callback_context: Context, llm_request: LlmRequest) -> None:
        state_key = f"skillsearch_menus_{callback_context.agent_name}"
        stored = callback_context.state.get(state_key, {})
        contents = llm_request.contents
        keys = list(_keys(contents))
        messages = [_read(content)._replace(menu=stored.get(key)) for content, key in zip(contents, keys, strict=True)]
        has_history = not llm_request.previous_interaction_id
        asked = last_user_index(messages)
        if asked >= 0 and all(content.role == "user" for content in contents[asked:]):
            messages[asked] = messages[asked]._replace(menu=None)
            is_subagent = _is_subagent(callback_context)
            step = Step(has_history=has_history, run_key=callback_context.invocation_id, is_subagent=is_subagent)
            prepared = await bridge.aprepare(messages[: asked + 1], callback_context, step)
            routing_ids.put(callback_context.invocation_id, prepared.routing_id)
            messages[asked] = messages[asked]._replace(menu=prepared.menu)
        elif messages and has_history and bridge.lacks_listing(messages):  # it was compacted within the turn
            messages[-1] = messages[-1]._replace(menu=await bridge.alisting(callback_context))
        menus = {key: message.menu for key, message in zip(keys, messages, strict=True) if message.menu}
        if menus != stored:
            callback_context.state[state_key] = menus
        for index, key in reversed(list(enumerate(keys))):
            if key in menus:
                contents.insert(index + 1, Content(role="user", parts=[Part(text=menus[key])]))

    async def charge_load(tool: BaseTool, args: dict[str, Any], tool_context: Context) -> dict[str, Any] | None:
        """Log a load, or refuse it. The registry cannot: ADK also asks it for every skill that was loaded before."""
        if tool.name != "load_skill":
            return None
        routing_id = routing_ids.get(tool_context.invocation_id) or tool_context.invocation_id
        text = await bridge.acall(tool_context, routing_id, "load_skill", {"name": args.get("skill_name")})
        return None if text.startswith(BLOCK_HEADING) else {"error": text}

    def note_end(callback_context: Context) -> None:
        if _has_answered(callback_context) and not _is_subagent(callback_context):
            in_workflow = not isinstance(agent.root_agent, LlmAgent) or agent.mode == "single_turn"
            end_turn(routing_ids.get(callback_context.invocation_id), may_go_on=in_workflow)

    agent.before_model_callback = [*agent.canonical_before_model_callbacks, add_menus]
    if may_observe(bridge.router):  # first, since ADK stops at a callback that returns something
        agent.after_agent_callback = [note_end, *agent.canonical_after_agent_callbacks]
    if bridge.tools:
        agent.before_tool_callback = [*agent.canonical_before_tool_callbacks, charge_load]
        agent.tools = [*agent.tools, _Toolset(bridge.router)]
    return agent


class SkillSearchRegistry(SkillRegistry):
    """The skills, for a `SkillToolset` of your own. It takes `install`'s `skill_dirs` and options, but no function."""

    def __init__(self, skill_dirs: Skills = None, **options: Any) -> None:
        self._bridge = Bridge(skill_dirs, True, False, options)  # which closes a service that it made

    def search_tool_description(self) -> str:
        """Tell the model when to search."""
        return SEARCH_LINE.replace(SEARCH_TOOL, "this tool")

    async def search_skills(self, *, query: str) -> list[models.Frontmatter]:
        """The skills that fit `query`, best first."""
        found = await asyncio.to_thread(find_skills, self._bridge.router, query, with_forks=False)
        return list(map(_frontmatter, found))

    async def get_skill(self, *, name: str) -> Any:
        """The skill called `name`, or None. An error would cost all skill tools to a chat that had loaded it."""
        return await asyncio.to_thread(_get, self._bridge.router, name)


class _Toolset(SkillToolset):
    """A registry is not told whose run it serves, so each request gets tools with a registry of their own."""

    def __init__(self, router: SkillRouter) -> None:
        # This mode has no list_skills, which would list nothing from a registry.
        super().__init__(registry=SkillSearchRegistry(router), discovery_mode=SkillDiscoveryMode.EAGER)
        self._router = router

    async def get_tools(self, readonly_context: ReadonlyContext | None = None) -> list[BaseTool]:
        router = await self._router.afor_run(readonly_context) if readonly_context else self._router
        return await SkillToolset.get_tools(_Toolset(router), readonly_context)

    async def process_llm_request(self, *, tool_context: Context, llm_request: LlmRequest) -> None:
        await super().process_llm_request(tool_context=tool_context, llm_request=llm_request)
        config = llm_request.config
        if isinstance(config.system_instruction, str):  # an empty list would contradict the listing
            config.system_instruction = config.system_instruction.replace(format_skills_as_xml([]), "")


class _Files(models.Resources):
    """A skill's files, each read when it is asked for. Those outside ADK's folders count as references."""

    skill_md: Path
    files: dict[str, str]  # by the path that ADK knows

    @classmethod
    def of(cls, skill_md: Path) -> Self:
        found = list_files(skill_md)
        files = {f"references/{file}": file for file in found if not file.startswith(FOLDERS)}
        files |= {file: file for file in found if file.startswith(FOLDERS)}
        names: dict[str, Any] = {folder[:-1]: {} for folder in FOLDERS}
        for path in files:
            folder, _, name = path.partition("/")
            names[folder][name] = models.Script(src="") if folder == "scripts" else ""
        return cls(skill_md=skill_md, files=files, **names)

    def get_reference(self, reference_id: str) -> str | None:
        return self._read(f"references/{reference_id}")

    def get_asset(self, asset_id: str) -> str | None:
        return self._read(f"assets/{asset_id}")

    def get_script(self, script_id: str) -> models.Script | None:
        text = self._read(f"scripts/{script_id}")
        return None if text is None else models.Script(src=text)

    def _read(self, path: str) -> str | None:
        with suppress(SkillSearchError):
            return read_bundled(self.skill_md, self.files.get(path, path))
        return None


def _is_subagent(context: Context) -> bool:
    """Whether another agent called this one as a tool."""
    invocation = context.get_invocation_context()
    agent: Any = invocation.agent
    is_delegate = agent.mode in ("task", "single_turn") and isinstance(agent.parent_agent, LlmAgent)
    return is_delegate or isinstance(invocation.artifact_service, ForwardingArtifactService)


def _has_answered(context: Context) -> bool:
    """An agent also stops when it fails, is cancelled, or waits for a tool's result or approval."""
    last = context.session.events[-1]
    is_waiting = last.long_running_tool_ids or last.actions.requested_tool_confirmations
    return bool(last.author != "user" and last.content and last.is_final_response() and not is_waiting)


def _get(router: SkillRouter, name: str) -> models.Skill | None:
    skill = router.view.find(name)
    body = router.get_skill_body(name)
    if skill is None or body is None:
        return None
    files = _Files.of(skill.path) if skill.path else models.Resources()
    frontmatter = _frontmatter(skill)
    frontmatter.name = re.sub(r"[/\\]|^\.", "-", name)  # ADK makes a folder of it, to run scripts in
    return models.Skill(frontmatter=frontmatter, instructions=reveal(body), resources=files)


def _frontmatter(skill: Skill) -> models.Frontmatter:
    """Without ADK's checks, which many real skills fail. Of the other fields, it keeps those that ADK acts on."""
    given = skill.frontmatter.get("metadata")
    given = given if isinstance(given, dict) else {}
    metadata: dict[str, Any] = {"adk_inject_state": True} if given.get("adk_inject_state") is True else {}
    if isinstance(given.get("adk_additional_tools"), list):
        metadata["adk_additional_tools"] = list(map(str, given["adk_additional_tools"]))
    description = summary(skill.description)
    return models.Frontmatter.model_construct(name=skill.name, description=description, metadata=metadata)


def _read(content: Content) -> Message:
    parts = content.parts or []
    text = "\n".join(part.text for part in parts if part.text)
    results = [part.function_response for part in parts if part.function_response]
    if results:
        loads = [result.response or {} for result in results if result.name == "load_skill"]
        bodies = {str(load.get("skill_name")): load["instructions"] for load in loads if "instructions" in load}
        return Message(results="\n\n[".join(f"{BLOCK_HEADING}{escape(name)}\n\n{bodies[name]}" for name in bodies))
    if content.role != "user" or text.startswith(OTHER_AGENTS_TEXT) or INSTRUCTION_MARK in text:
        return Message()
    names = [attachment(blob.display_name, blob.mime_type) for part in parts if (blob := part.inline_data)]
    files = [part.file_data for part in parts if part.file_data]
    names += [attachment(file.display_name or file.file_uri, file.mime_type) for file in files]
    return from_user(text)._replace(attached="\n".join(filter(None, names)))


def _keys(contents: Sequence[Content]) -> Iterator[str]:
    """A key for each content, from its text and the model's steps before it. So compaction drops the menus.

    The user's earlier contents do not count, since ADK moves instructions and memories about among them.
    """
    steps = hashlib.sha256()
    since_step: list[str] = []
    for content in contents:
        text = ascii([part.function_call.name if part.function_call else part.text for part in content.parts or ()])
        if content.role != "user":
            steps.update(text.encode())
            since_step = []
        since_step.append(text)
        yield hashlib.sha256(f"{steps.hexdigest()}{since_step.count(text)}{text}".encode()).hexdigest()[:16]
