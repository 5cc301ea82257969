"""Running a `context: fork` skill in a child agent."""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from skillsearch.catalog.learned import PROFILE as VERIFICATION
from skillsearch.catalog.learned import SCOPE as LEARNED_SCOPE
from skillsearch.loading.bundled import list_files
from skillsearch.render import escape, reveal
from skillsearch.routing.observer import unobserved
from skillsearch.routing.prompt import fill_in
from skillsearch.routing.turns import RefusedError
from skillsearch.skill import Skill
from skillsearch.tools.calling import run_async

logger = logging.getLogger(__name__)

A = TypeVar("A")
ChildResult = str | Mapping[str, Any]
DEFAULT_PROFILE = "default"
MAX_DEPTH = 3

_depth = ContextVar("subagent_depth", default=0)


class ChildRunner(Protocol):
    """Starts child agents. To run learned skills, it also has a `profiles` collection that holds "verification"."""

    def run(self, skill: Skill, arguments: str, profile: str, cwd: Path) -> ChildResult | Awaitable[ChildResult]:
        """Run a skill in a new agent. The method may be sync or async.

        Args:
            skill: The skill, with the placeholders in its `body` filled in.
            arguments: What the skill is to work on.
            profile: The skill's `agent` field, or "default".
            cwd: The folder to work in.

        Returns:
            The final output, or a dict of `final_output` and any of `launch_run_id` and `snapshot`.
        """


class ProfileRunner(Generic[A]):
    """The base of the frameworks' runners.

    Args:
        agent: The child agent for any skill whose `agent` field names no profile.
        profiles: Other child agents, by name. Learned skills need one called "verification".
    """

    def __init__(self, agent: A, profiles: Mapping[str, A] | None = None) -> None:
        self.profiles = {DEFAULT_PROFILE: agent, **(profiles or {})}

    def child(self, profile: str) -> A:
        """The profile's agent. Unreviewed skills never fall back to the default one."""
        if profile == VERIFICATION and profile not in self.profiles:
            raise RefusedError(f"the runner has no {VERIFICATION!r} profile")
        return self.profiles.get(profile, self.profiles[DEFAULT_PROFILE])

    @staticmethod
    def task(skill: Skill, arguments: str, cwd: Path) -> str:
        """The child's first message."""
        task = f"{arguments or 'Carry out your instructions.'}\n\nWorking folder: {cwd}"
        if skill.path and list_files(skill.path):
            task += f"\nThe skill's folder: {escape(str(skill.path.parent))}"
        return task


async def run_subagent(
    runner: ChildRunner | None, skill: Skill, arguments: str, project: Path, on_launch: Callable[[], None]
) -> dict[str, Any]:
    """Run a skill through `runner`, or raise `RefusedError`. A learned one gets a git worktree of its own."""
    if runner is None:
        raise RefusedError("it runs only in a child agent (a fork), and this router has no runner")
    if _depth.get() >= MAX_DEPTH:
        raise RefusedError(f"child agents may be nested at most {MAX_DEPTH} deep")
    skill = replace(skill, body=reveal(fill_in(skill, arguments, project)))

    async def launch(profile: str, cwd: Path) -> dict[str, Any]:
        await asyncio.to_thread(on_launch)
        # In a task of its own, so that the child's turns are not taken for the parent's.
        return await asyncio.create_task(_run_child(runner, skill, arguments, profile, cwd))

    if skill.scope != LEARNED_SCOPE:
        return await launch(str(skill.frontmatter.get("agent") or DEFAULT_PROFILE), project)
    if VERIFICATION not in getattr(runner, "profiles", ()):
        raise RefusedError(f"nobody has reviewed it, so it needs the runner profile {VERIFICATION!r}, which is not set")
    from skillsearch.catalog.git.worktree import scratch_worktree

    with ExitStack() as cleanup:
        worktree = await asyncio.to_thread(cleanup.enter_context, scratch_worktree(project))
        result = await launch(VERIFICATION, worktree.path)
        await asyncio.to_thread(cleanup.pop_all().close)
    return {**result, "worktree": str(worktree.path) if worktree.kept else None}


async def _run_child(runner: ChildRunner, skill: Skill, arguments: str, profile: str, cwd: Path) -> dict[str, Any]:
    _depth.set(_depth.get() + 1)
    try:
        with unobserved():
            returned = await run_async(runner.run, skill, arguments, profile, cwd)
    except Exception as error:
        # Only the log gets the message: a model provider's error may quote the skill's body.
        logger.warning("the child agent for %s failed", skill.name, exc_info=error)
        failure = f"the child agent failed with {type(error).__name__}"
        returned = {"final_output": None, "error": failure, "snapshot": {"status": "failed"}}
    result = dict(returned) if isinstance(returned, Mapping) else {"final_output": returned}
    output = result.setdefault("final_output", None)
    result.setdefault("launch_run_id", uuid.uuid4().hex)
    result["snapshot"] = {"status": "completed", "last_assistant_message": output, **result.get("snapshot", {})}
    return result
