"""Learning the turns of the hosts' sessions, and replaying them to see what the hook would have offered."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypedDict

from skillsearch.hosts.hint import fitting_skills
from skillsearch.hosts.prompt_hook import DEFAULT_TOP_K
from skillsearch.hosts.sessions import SessionFile, SessionTurn
from skillsearch.hosts.transcript import MAX_MESSAGES
from skillsearch.service import SkillsService
from skillsearch.state.credentials import may_hold_credential
from skillsearch.state.ledger import Ledger
from skillsearch.stores.base import batches
from skillsearch.view import remember

BATCH_TURNS = 200
MAX_EARLIER = 1000
SHOWN_CHARS = 200

ServiceFor = Callable[[str], SkillsService]  # by a host's name: a loaded service that sees the skills as it does


class SkillCounts(TypedDict):
    name: str
    offered: int
    loaded: int
    missed: int


class MissedLoad(TypedDict):
    skill: str
    message: str | None  # its start; None if it may hold a credential


class Replay(TypedDict):
    """A skill is offered, loaded or missed at most once in a session. Only a load by the model can be missed."""

    turns_with_offer: int
    skills: list[SkillCounts]
    missed: list[MissedLoad]
    never_used: list[str]


def learn_turns(
    turns: Sequence[SessionTurn], earlier: Sequence[SessionTurn], service_for: ServiceFor, ledger: Ledger
) -> Iterator[tuple[int, int]]:
    """Store `turns`, which follow the `earlier` ones. Yields each batch's size, and how many of it were stored."""
    for host, of_host in groupby(turns, lambda turn: turn.file.host):
        service = service_for(host)
        remember(service, [], [turn.message for turn in earlier[-MAX_EARLIER:]])
        for batch in batches(list(of_host), BATCH_TURNS):
            skills = service.skills
            with ledger.storing([turn.key for turn in batch]):
                stored = remember(service, [(turn.message, turn.loaded(skills)) for turn in batch])
            yield len(batch), stored


@dataclass
class _Session:
    history: list[str] = field(default_factory=list)
    offered: set[str] = field(default_factory=set)
    loaded: set[str] = field(default_factory=set)


def replay_turns(turns: Iterable[SessionTurn], service_for: ServiceFor) -> Replay:
    """Put each turn to the hook's decision."""
    sessions: dict[SessionFile, _Session] = defaultdict(_Session)
    missed: list[MissedLoad] = []
    turns_with_offer = 0
    for turn in turns:
        service = service_for(turn.file.host)
        session = sessions[turn.file]
        if not turn.command:
            history = session.history[-MAX_MESSAGES:]
            skills = fitting_skills(service, turn.message, history, DEFAULT_TOP_K, None)
            new = {skill.name for skill in skills} - session.offered - session.loaded
            turns_with_offer += bool(new)
            session.offered |= new
            session.history.append(turn.message)
        for use in turn.uses.values():
            name = use.find(service.visible)
            if not name:
                continue
            if not use.by_user and name not in session.offered | session.loaded:
                message = None if may_hold_credential(turn.message) else turn.message[:SHOWN_CHARS]
                missed.append({"skill": name, "message": message})
            session.loaded.add(name)

    offers = Counter(name for session in sessions.values() for name in session.offered)
    loads = Counter(name for session in sessions.values() for name in session.loaded)
    misses = Counter(load["skill"] for load in missed)
    names = sorted(offers | loads, key=lambda name: (-loads[name], -offers[name], name))
    counts = [SkillCounts(name=name, offered=offers[name], loaded=loads[name], missed=misses[name]) for name in names]
    never_used = _never_used([service_for(host) for host in {file.host for file in sessions}], loads)
    return {"turns_with_offer": turns_with_offer, "skills": counts, "missed": missed, "never_used": never_used}


def _never_used(services: Sequence[SkillsService], loads: Counter[str]) -> list[str]:
    """Two hosts may know one file by two names."""
    skills = [skill for service in services for skill in service.visible.values()]
    used = {skill.path for skill in skills if skill.name in loads}
    return sorted({skill.name for skill in skills if skill.path not in used})
