"""The prompt hook's memory of a session: each skill is offered once, and each load is counted once."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from skillsearch.errors import StateError
from skillsearch.hosts.hook_event import HookEvent
from skillsearch.hosts.transcript import Transcript, Use
from skillsearch.skill import Skill
from skillsearch.state.offers import Offer, OfferStore
from skillsearch.state.usage import UsageRecorder, new_routing_id

if TYPE_CHECKING:
    from skillsearch.service import SkillsService

logger = logging.getLogger(__name__)

HOOK_TOOL = "prompt_hook"  # the MCP server answers events under this name, and does not list it
DEFAULT_TOP_K = 3


class HookSession:
    """One call of the hook: `answer`, and once that has gone out, `record`.

    A host may run two of our entries for one prompt, such as the user's and the team's. `entry` tells them apart.
    """

    def __init__(self, event: HookEvent, entry: str) -> None:
        self._event = event
        self._entry = entry
        self._transcript = Transcript(event.transcript)
        self._store = OfferStore(event.project)
        self.usage = UsageRecorder(event.project)
        self._offers: dict[str, Offer] = {}
        self._offered: list[str] | None = None  # for this prompt, if it was searched
        self._last_prompt_at = 0.0
        with _unless_state_fails():
            if event.session:
                self._offers = self._store.of_session(event.session)
                self._last_prompt_at = self._store.last_prompt_at(event.session)
                self._follow_compaction(event.session)

    @property
    def needs_skills(self) -> bool:
        """Otherwise neither `answer` nor `record` has anything to do."""
        return bool(self._event.prompt or self._uses)

    def answer(self, service: "SkillsService", top_k: int, min_score: float | None) -> str:
        """The hook's output: JSON, or nothing if no new skill fits."""
        from skillsearch.hosts.hint import HEADING, fitting_skills, skill_lines

        event = self._event
        if not event.prompt or _is_skill(event.command, service):  # then the user has chosen
            return ""
        skills = fitting_skills(service, event.prompt, self._transcript.history(event.prompt), top_k, min_score)
        if skills:
            in_context = self._in_context(service.visible)
            skills = [skill for skill in skills if skill.digest not in in_context]
        by_name = [event.host.invokes_by_name and service.folders.is_seen_by_host(skill) for skill in skills]
        lines = skill_lines(skills, by_name)
        self._offered = list(lines)
        with _unless_state_fails():
            if lines and event.session:
                self._offered = self._store.claim(event.session, lines, self._routing_id, self._transcript.size)
        if not self._offered:
            return ""
        context = "\n".join([HEADING, *(lines[name] for name in self._offered)])
        return json.dumps(event.host.hook_output(context, event.fields))

    def record(self, visible: Mapping[str, Skill]) -> None:
        """Log the turn, and the skills that the host loaded lately."""
        if self._offered is not None:
            self.usage.record_turn(self._routing_id, self._offered, session_id=self._event.session)
        for use in self._uses:
            name = use.find(visible)
            if not name:
                continue
            # Later calls see the same use again. Under the same id, it counts once.
            offer = self._offers.get(name) or self._search_that_found(name, use)
            if not offer:
                self.usage.record_load(f"session:{self._event.session}", name)
            elif use.by_child or offer.position <= use.position:
                self.usage.record_load(offer.routing_id, name)

    def finished_until(self) -> int:
        """The turns that begin before this position in the transcript are over."""
        transcript = self._transcript
        if not self._event.follows_turn:
            return 0
        return transcript.last_message_at if transcript.ends_with(self._event.prompt) else transcript.size

    @cached_property
    def _routing_id(self) -> str:
        event = self._event
        routing_id = new_routing_id()
        with _unless_state_fails():
            if event.session:
                return self._store.note_prompt(event.session, self._entry, len(event.prompt), routing_id)
        return routing_id

    @cached_property
    def _uses(self) -> list[Use]:
        """The session's latest, and those of the child agents that have worked since the prompt before."""
        uses = list(self._transcript.uses)
        transcript = self._event.transcript
        with suppress(OSError, ValueError):
            for path in self._event.host.child_transcripts(Path(transcript)) if transcript else ():
                if path.stat().st_mtime >= self._last_prompt_at:
                    uses += Transcript(str(path)).uses
        return uses

    def _in_context(self, visible: Mapping[str, Skill]) -> set[str]:
        """The digests of the skills that the model has been offered or has loaded, so that their copies count too."""
        transcript = self._transcript
        loaded = [use for use in transcript.uses if use.position > transcript.compacted_at and not use.by_child]
        names = [use.find(visible) for use in loaded]
        names += [name for name, offer in self._offers.items() if offer.in_context]
        return {visible[name].digest for name in names if name and name in visible}

    def _search_that_found(self, name: str, use: Use) -> Offer | None:
        """The model's search before a use is the offer that it took. It is kept as this session's."""
        with _unless_state_fails():
            routing_id = self._store.last_search(name) if use.after_search else None
            if routing_id:
                self._offers[name] = Offer(routing_id, 0 if use.by_child else use.position, not use.by_child)
                if self._event.session:
                    self._store.keep(self._event.session, {name: self._offers[name]})
        return self._offers.get(name)

    def _follow_compaction(self, session: str) -> None:
        gone = {
            name: offer._replace(in_context=False)
            for name, offer in self._offers.items()
            if offer.in_context and (self._event.compacted or offer.position <= self._transcript.compacted_at)
        }
        if gone:
            self._offers |= gone
            self._store.keep(session, gone)


def _is_skill(command: str, service: "SkillsService") -> bool:
    """Only a skill has a namespace, and a plugin's can be typed without it."""
    return bool(command) and (":" in command or any(name.rpartition(":")[2] == command for name in service.skills))


@contextmanager
def _unless_state_fails() -> Iterator[None]:
    try:
        yield
    except StateError as error:
        logger.warning("a skill may be offered again in this session: %s", error)
