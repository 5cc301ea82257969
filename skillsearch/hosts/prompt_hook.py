"""The prompt hook: from a host's event to the lines that are added to the prompt, once in a session."""

import json
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from skillsearch._util.paths import project_levels
from skillsearch.errors import InputError, StateError
from skillsearch.hosts.transcript import Transcript
from skillsearch.loading.hosts import ANY_HOST, DEFAULT_HOST, HOSTS, Host
from skillsearch.render import skill_line
from skillsearch.skill import Skill
from skillsearch.state.offers import Offer, OfferStore
from skillsearch.state.usage import UsageRecorder, new_routing_id

if TYPE_CHECKING:
    from skillsearch.service import SkillsService

logger = logging.getLogger(__name__)

HOOK_TOOL = "prompt_hook"  # the MCP server answers events under this name, and does not list it
DEFAULT_TOP_K = 3
MAX_CONTEXT_CHARS = 799
MIN_SUMMARY_CHARS = 40
MAX_SUMMARY_CHARS = 80
HEADING = "Skills that may fit:"  # a fact: the model may take an order here for an injection
FORK_ONLY = "runs only in a child agent"

_NO_EVENT = 'the hook reads JSON from stdin, such as {"prompt": "review this", "cwd": "."}'
# A slash command, but not a path such as /home/me/report.csv; or the host's report on a background task.
_NEEDS_NO_SKILL = re.compile(r"/[^\s/]*+(?!/)|<task-notification>")


class HookEvent(NamedTuple):
    """What a host sends to its hook."""

    host: Host
    project: str | None  # where to look for the project's skills
    prompt: str  # empty when it calls for no search
    session: str | None
    transcript: str | None
    compacted: bool  # the host has just compacted or cleared the conversation
    follows_turn: bool  # the turn before it is over
    fields: Mapping[str, Any]  # as the host sent them


def read_event(data: bytes, host_name: str | None = None) -> HookEvent:
    """The event in the hook's input, from the named host or else the likeliest. Raises `InputError` if it is none."""
    try:
        fields = json.loads(data.decode("utf-8-sig", "replace"), strict=False)
        cwd = fields.get("cwd")
    except (ValueError, AttributeError, RecursionError) as error:
        raise InputError(_NO_EVENT) from error
    host = HOSTS[host_name] if host_name else _guess_host(fields, cwd if isinstance(cwd, str) else None)
    event = host.standard_event(fields)
    texts = {key: value for key, value in event.items() if value and isinstance(value, str)}
    name = event.get("hook_event_name") or host.prompt_event
    prompt = event.get("prompt") if name == host.prompt_event else ""
    if not isinstance(prompt, str):
        raise InputError(_NO_EVENT)
    prompt = prompt.strip()
    is_restart = name == "SessionStart" and texts.get("source") in ("compact", "clear")
    return HookEvent(
        host,
        project=host.project_folder(texts.get("cwd")),
        prompt="" if _NEEDS_NO_SKILL.match(prompt) else prompt,
        session=ascii(texts["session_id"])[1:-1] if "session_id" in texts else None,
        transcript=texts.get("transcript_path"),
        compacted=name == host.compact_event or is_restart,
        follows_turn=name in (host.prompt_event, "SessionEnd"),
        fields=fields,
    )


def _guess_host(event: Mapping[str, Any], cwd: str | None) -> Host:
    """With no sign of any, it is the default host, unless another has a skills folder."""
    senders = [host for host in HOSTS.values() if host.has_sent(event)]
    running = [host for host in HOSTS.values() if host.is_running()]
    if senders or running:
        return (senders or running)[0]
    scopes = ("project", "user")
    levels = project_levels(cwd)
    others = ANY_HOST.folders(scopes, levels).keys() - HOSTS[DEFAULT_HOST].folders(scopes, levels).keys()
    return ANY_HOST if any(map(os.path.isdir, others)) else HOSTS[DEFAULT_HOST]


class HookSession:
    """One call of the hook, with what is known of its session."""

    def __init__(self, event: HookEvent) -> None:
        self._event = event
        self._transcript = Transcript(event.transcript)
        self.needs_skills = bool(event.prompt or self._transcript.uses)  # otherwise `answer` has nothing to do
        self._store = OfferStore(event.project)
        self.usage = UsageRecorder(event.project)
        self._offers: dict[str, Offer] = {}
        with _unless_state_fails():
            if event.session:
                self._offers = self._store.of_session(event.session)
                self._follow_compaction(event.session)

    def answer(self, service: "SkillsService", top_k: int, min_score: float | None) -> str:
        """The hook's output: JSON, or nothing if no new skill fits. Flush `usage` after printing it."""
        event = self._event
        visible = service.visible
        in_context = self._log_uses(visible) | {name for name, offer in self._offers.items() if offer.in_context}
        if not event.prompt:
            return ""
        history = self._transcript.messages
        if history[-1:] == [event.prompt]:
            history = history[:-1]
        offered = [hit["name"] for hit in service.offer(event.prompt, history, top_k, min_score)["results"]]
        skills = [visible[name] for name in offered if name in visible and name not in in_context]
        by_name = [event.host.invokes_by_name and service.folders.is_seen_by_host(skill) for skill in skills]
        lines = skill_lines(skills, by_name)
        names = list(lines)
        routing_id = new_routing_id()
        with _unless_state_fails():
            if names and event.session:
                names = self._store.claim(event.session, names, routing_id, self._transcript.size)
        self.usage.record_turn(routing_id, names, session_id=event.session)
        if not names:
            return ""
        context = "\n".join([HEADING, *(lines[name] for name in names)])
        return json.dumps(event.host.hook_output(context, event.fields))

    def finished_until(self) -> int:
        """The turns that begin before this position in the transcript are over."""
        transcript = self._transcript
        if not self._event.follows_turn:
            return 0
        has_prompt = transcript.messages[-1:] == [self._event.prompt]
        return transcript.last_message_at if has_prompt else transcript.size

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
            name = use.find(visible)
            if not name:
                continue
            # Later calls see the same use again. Under the same id, it counts once.
            offer = self._offers.get(name)
            if not offer:
                self.usage.record_load(f"session:{self._event.session}", name)
            elif offer.position <= use.position:
                self.usage.record_load(offer.routing_id, name)
            if use.position > self._transcript.compacted_at:
                in_context.add(name)
        return in_context


def skill_lines(skills: Sequence[Skill], by_name: Sequence[bool]) -> dict[str, str]:
    """A line for as many of `skills` as fit under the heading, by name. Those not invoked `by_name` get their path."""
    lines: dict[str, str] = {}
    room = MAX_CONTEXT_CHARS - len(HEADING)
    for number, skill in enumerate(skills):
        share = room // (len(skills) - number) - 1
        for note in _notes(skill, by_name[number]):
            spare = share - len(skill_line(skill.name, "", note=note))
            chars = min(max(spare, MIN_SUMMARY_CHARS), MAX_SUMMARY_CHARS)
            line = skill_line(skill.name, _whole_sentences(skill.description, chars), chars, note)
            size = len(line.encode("utf-16-le")) // 2 + 1  # as JavaScript counts
            if size <= room:
                lines[skill.name] = line
                room -= size
                break
    return lines


def _notes(skill: Skill, by_name: bool) -> list[str]:
    """What may end a skill's line, the best first."""
    if by_name:
        return [""]
    if skill.fork:
        return [FORK_ONLY]
    return [str(skill.path or ""), ""]  # without a path that is too long, skill_get still finds it


def _whole_sentences(text: str, max_chars: int) -> str:
    """`text` up to its last sentence that fits, if that says enough."""
    end = text.rfind(". ", max_chars // 2, max_chars + 1) if len(text) > max_chars else -1
    return text[: end + 1] or text


@contextmanager
def _unless_state_fails() -> Iterator[None]:
    try:
        yield
    except StateError as error:
        logger.warning("a skill may be offered again in this session: %s", error)
