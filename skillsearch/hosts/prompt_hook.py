"""The prompt hook: from a host's event to the lines that are added to the prompt, once in a session."""

import json
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skillsearch._util.paths import project_levels
from skillsearch.errors import InputError, StateError
from skillsearch.hosts.transcript import Use, read_transcript
from skillsearch.loading.hosts import CLAUDE_CODE, CLAUDE_SKILLS, CODEX, skill_folders
from skillsearch.render import skill_line
from skillsearch.skill import Skill
from skillsearch.state import usage
from skillsearch.state.offers import Offer, OfferStore

if TYPE_CHECKING:
    from skillsearch.service import SkillsService

logger = logging.getLogger(__name__)

PROMPT_EVENT, COMPACT_EVENT, END_EVENT = "UserPromptSubmit", "PostCompact", "SessionEnd"
DEFAULT_TOP_K = 3
MAX_CONTEXT_CHARS = 799
MIN_SUMMARY_CHARS, MAX_SUMMARY_CHARS = 40, 80
HEADING = "Skills that may fit:"  # a fact: the model may take an order here for an injection
FORK_ONLY = "runs only in a child agent"

# A slash command, but not a path such as /home/me/report.csv; or the host's report on a background task.
_NEEDS_NO_SKILL = re.compile(r"/[^\s/]*+(?!/)|<task-notification>")


class Event(NamedTuple):
    """What a host sends to its hook."""

    prompt: str = ""  # empty when it calls for no search
    cwd: str | None = None
    session: str | None = None
    transcript: str | None = None
    compacted: bool = False  # the host has just compacted or cleared the conversation
    from_codex: bool = False


def read_event(data: bytes) -> Event:
    """The event in the hook's input. Raises `InputError` if it is none."""
    try:
        event = json.loads(data.decode("utf-8-sig", "replace"), strict=False)
        name = event.get("hook_event_name") or PROMPT_EVENT
        prompt = event["prompt"].strip() if name == PROMPT_EVENT else ""
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError('the hook reads JSON from stdin, such as {"prompt": "review this", "cwd": "."}') from error
    texts = {key: value for key, value in event.items() if value and isinstance(value, str)}
    return Event(
        "" if _NEEDS_NO_SKILL.match(prompt) else prompt,
        texts.get("cwd"),
        ascii(texts["session_id"])[1:-1] if "session_id" in texts else None,
        texts.get("transcript_path"),
        compacted=name == COMPACT_EVENT or (name == "SessionStart" and texts.get("source") in ("compact", "clear")),
        from_codex="turn_id" in event or Path(texts.get("transcript_path", "")).name.startswith("rollout-"),
    )


def guess_host(event: Event) -> str | None:
    """The host of a hook that was not given `--for`, or None if it could be any."""
    if event.from_codex:
        return CODEX
    if os.environ.get("CLAUDE_PROJECT_DIR"):
        return CLAUDE_CODE
    where = (["project", "user"], project_levels(event.cwd))
    others = skill_folders(None, *where).keys() - skill_folders(CLAUDE_CODE, *where).keys()
    return None if any(map(os.path.isdir, others)) else CLAUDE_CODE


def project_folder(event: Event, host: str | None) -> str | None:
    """Where to look for the project's skills. Claude Code's `cwd` follows the agent, even into another repository."""
    started = os.environ.get("CLAUDE_PROJECT_DIR") if host == CLAUDE_CODE else None
    if not started:
        return event.cwd
    levels, start = project_levels(event.cwd or started), Path(started).resolve()
    below = levels[: levels.index(start)] if start in levels else []
    return next((str(level) for level in below if os.path.isdir(level / CLAUDE_SKILLS)), started)  # noqa: PTH112


class HookSession:
    """One call of the hook, with what is known of its session.

    Args:
        event: The host's event.
        project: The folder whose repository the usage is logged for.
    """

    def __init__(self, event: Event, project: str | None) -> None:
        self._event, self._transcript = event, read_transcript(event.transcript)
        self._store, self._log = OfferStore(project), usage.UsageLog(project)
        self._offers: dict[str, Offer] = {}
        with _unless_state_fails():
            if event.session:
                self._offers = self._store.of_session(event.session)
                self._follow_compaction(event.session)

    @property
    def needs_skills(self) -> bool:
        """Whether `answer` has anything to do."""
        return bool(self._event.prompt or self._transcript.uses)

    def answer(self, service: "SkillsService", host: str | None, top_k: int, min_score: float | None) -> str:
        """The hook's output: JSON, or nothing if no new skill fits. Call `finish` after printing it."""
        visible, prompt, routing_id = service.visible, self._event.prompt, usage.new_routing_id()
        in_context = self._log_uses(visible) | {name for name, offer in self._offers.items() if offer.in_context}
        if not prompt:
            return ""
        history = self._transcript.messages
        hits = service.offer(prompt, history[:-1] if history[-1:] == [prompt] else history, top_k, min_score)["results"]
        skills = [skill for hit in hits if hit["name"] not in in_context and (skill := visible.get(hit["name"]))]
        # Claude Code's model invokes a skill by its name. Any other has to read the file.
        by_name = [host == CLAUDE_CODE and service.folders.is_seen_by_host(skill) for skill in skills]
        lines = skill_lines(skills, by_name)
        names = list(lines)
        with _unless_state_fails():
            if names and self._event.session:
                names = self._store.claim(self._event.session, names, routing_id, self._transcript.size)
        if usage.is_enabled():
            self._log.record_turn(names, routing_id, session_id=self._event.session)
        context = "\n".join([HEADING, *(lines[name] for name in names)])
        output = {"hookSpecificOutput": {"hookEventName": PROMPT_EVENT, "additionalContext": context}}
        return json.dumps(output) if names else ""

    def finish(self) -> None:
        """Write the usage log."""
        self._log.flush()

    def _follow_compaction(self, session: str) -> None:
        gone = {
            name: offer._replace(in_context=False)
            for name, offer in self._offers.items()
            if offer.in_context and (self._event.compacted or offer.position <= self._transcript.compacted_at)
        }
        if gone:
            self._offers |= gone
            self._store.drop_from_context(session, gone)

    def _log_uses(self, visible: Mapping[str, Skill]) -> set[str]:
        """Count the skills that the host loaded lately, and return those that are still in its context."""
        in_context = set()
        for use in self._transcript.uses:
            if name := _used_skill(use, visible):
                offer = self._offers.get(name)
                # Later calls see the same use again. Under the same id, it counts once.
                routing_id = offer.routing_id if offer and offer.position <= use.position else None
                if usage.is_enabled() and (routing_id or not offer):
                    self._log.record(routing_id or f"session:{self._event.session}", "loaded", name)
                if use.position > self._transcript.compacted_at:
                    in_context.add(name)
        return in_context


def skill_lines(skills: Sequence[Skill], by_name: Sequence[bool]) -> dict[str, str]:
    """A line for as many of `skills` as fit under the heading, by name. Those not invoked `by_name` get their path."""
    lines: dict[str, str] = {}
    room = MAX_CONTEXT_CHARS - len(HEADING)
    for number, skill in enumerate(skills):
        share = room // (len(skills) - number) - 1
        note = "" if by_name[number] else FORK_ONLY if skill.fork else str(skill.path or "")
        for each in (note, note * skill.fork):  # without a path that is too long, skill_get still finds it
            chars = min(max(share - len(skill_line(skill.name, "", note=each)), MIN_SUMMARY_CHARS), MAX_SUMMARY_CHARS)
            line = skill_line(skill.name, _whole_sentences(skill.description, chars), chars, each)
            if (size := len(line.encode("utf-16-le")) // 2 + 1) <= room:  # as JavaScript counts
                lines[skill.name], room = line, room - size
                break
    return lines


def _whole_sentences(text: str, max_chars: int) -> str:
    """`text` up to its last sentence that fits, if that says enough."""
    end = text.rfind(". ", max_chars // 2, max_chars + 1) if len(text) > max_chars else -1
    return text[: end + 1] or text


def _used_skill(use: Use, visible: Mapping[str, Skill]) -> str | None:
    if use.name in visible:
        return use.name
    in_folders = visible.values() if use.by_folder else ()
    return next((skill.name for skill in in_folders if skill.path and skill.path.parent.name == use.name), None)


@contextmanager
def _unless_state_fails() -> Iterator[None]:
    try:
        yield
    except StateError as error:
        logger.warning("a skill may be offered again in this session: %s", error)
