"""The usage log: which skills each turn was offered and loaded, and how it ended. It is written behind the turn."""

import json
import logging
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypedDict

from skillsearch._util.paths import StrPath
from skillsearch._util.process import PerProcess
from skillsearch.errors import StateError
from skillsearch.state.database import Database, project_key

logger = logging.getLogger(__name__)

WRITE_DELAY_S = 0.05
MAX_WAITING = 100_000  # events; while the file is stuck, more are dropped

MIGRATIONS = [
    [
        """CREATE TABLE events (
            project TEXT, routing_id TEXT, kind TEXT, skill TEXT, time REAL NOT NULL, details TEXT NOT NULL,
            PRIMARY KEY (project, routing_id, kind, skill)) WITHOUT ROWID"""
    ]
]
# One statement for a whole batch: executemany would contend with the turns for the GIL at every row.
INSERT = f"""INSERT OR REPLACE INTO events
    SELECT {", ".join(f"json_extract(value, '$[{column}]')" for column in range(6))} FROM json_each(?)"""
COUNTS = """SELECT event.skill,
        total(event.kind = 'offered') AS offered,
        total(event.kind = 'loaded') AS loaded,
        count(offer.skill) AS taken,
        count(outcome.details) AS outcomes,
        total(json_extract(outcome.details, '$.success')) AS succeeded
    FROM events event
    LEFT JOIN events offer ON event.kind = 'loaded' AND offer.project = :project
        AND offer.routing_id = event.routing_id AND offer.kind = 'offered' AND offer.skill = event.skill
    LEFT JOIN events outcome ON event.kind = 'loaded' AND outcome.project = :project
        AND outcome.routing_id = event.routing_id AND outcome.kind = 'outcome' AND outcome.skill = ''
    WHERE event.project = :project GROUP BY event.skill ORDER BY loaded DESC, offered DESC, event.skill"""


class SkillUsage(TypedDict):
    name: str
    offered: int
    loaded: int
    load_rate: float | None  # of the turns that offered it, those that loaded it
    succeeded: int
    failed: int
    success_rate: float | None  # of the turns that loaded it and have an outcome, those that succeeded


class UsageStats(TypedDict):
    turns: int
    skills: list[SkillUsage]
    never_used: list[str]


class UsageLog:
    def __init__(self, project_dir: StrPath | None = None) -> None:
        self._database, self._project = Database("usage", MIGRATIONS), project_key(project_dir)

    def record(
        self,
        routing_id: str,
        kind: Literal["routed", "offered", "loaded", "outcome"],
        skill: str = "",
        **details: object,
    ) -> None:
        """Never waits or raises. A later event of the same turn, kind and skill replaces an earlier one."""
        _writer.get().add(self._database.path, (self._project, routing_id, kind, skill, time.time(), details))

    def flush(self) -> None:
        """Wait until this process's events are written."""
        _writer.get().flush()

    def stats(self, known_skills: Iterable[str] = ()) -> UsageStats:
        """The figures of each logged skill, most loaded first, and those of `known_skills` that were never loaded."""
        self.flush()
        skills = [_usage(*row) for row in self._database.read(COUNTS, {"project": self._project}) if row["skill"]]
        turns = self._database.read(
            "SELECT count(*) FROM events WHERE project = ? AND kind = 'routed'", [self._project]
        )
        used = {skill["name"] for skill in skills if skill["loaded"]}
        return {"turns": turns[0][0] if turns else 0, "skills": skills, "never_used": sorted({*known_skills} - used)}


def _usage(name: str, offered: float, loaded: float, taken: int, outcomes: int, succeeded: float) -> SkillUsage:
    return {
        "name": name,
        "offered": int(offered),
        "loaded": int(loaded),
        "load_rate": taken / offered if offered else None,
        "succeeded": int(succeeded),
        "failed": outcomes - int(succeeded),
        "success_rate": succeeded / outcomes if outcomes else None,
    }


class _Writer:
    def __init__(self) -> None:
        self._waiting: dict[Path, list[tuple[object, ...]]] = {}
        self._adding, self._writing = threading.Lock(), threading.Lock()
        self._warned: set[Path] = set()

    def add(self, file: Path, event: tuple[object, ...]) -> None:
        with self._adding:
            first = not self._waiting
            if len(events := self._waiting.setdefault(file, [])) < MAX_WAITING:
                events.append(event)
        if first:
            timer = threading.Timer(WRITE_DELAY_S, self.flush)
            timer.daemon = False  # so an exit waits for it, even that of a multiprocessing worker, which skips atexit
            try:
                timer.start()
            except RuntimeError:  # the interpreter is shutting down
                self.flush()

    def flush(self) -> None:
        with self._writing:
            with self._adding:
                batches, self._waiting = self._waiting, {}
            for file, events in batches.items():
                try:
                    with Database(file.stem, MIGRATIONS, file.parent).write() as connection:
                        connection.execute(INSERT, [json.dumps(events, default=str)])
                except StateError as error:
                    if file not in self._warned:
                        logger.warning("usage is not being logged: %s", error)
                    self._warned.add(file)


_writer = PerProcess(_Writer)
