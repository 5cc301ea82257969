"""The usage log: which skills each turn was offered and loaded, and how it ended.

Recent turns are kept as events. Older ones are folded into totals, so the file stays small.
"""

import json
import logging
import os
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypedDict

from skillsearch._util.paths import StrPath
from skillsearch._util.process import PerProcess
from skillsearch.errors import StateError
from skillsearch.state.database import Database, project_key

logger = logging.getLogger(__name__)

WRITE_DELAY_S = 0.05
MAX_WAITING = 100_000  # events; while the file is stuck, more are dropped
MAX_BYTES = 8_000_000  # past this, events are folded until they fill half of it: about the last 10,000 turns

MIGRATIONS = [
    [
        """CREATE TABLE events (
            project TEXT, routing_id TEXT, kind TEXT, skill TEXT, time REAL NOT NULL, details TEXT NOT NULL,
            PRIMARY KEY (project, routing_id, kind, skill)) WITHOUT ROWID"""
    ],
    [
        # The row of the skill '' counts a project's turns.
        """CREATE TABLE totals (
            project TEXT, skill TEXT, turns INTEGER, offered INTEGER, loaded INTEGER, taken INTEGER,
            outcomes INTEGER, succeeded INTEGER, PRIMARY KEY (project, skill)) WITHOUT ROWID"""
    ],
]
# One statement for a whole batch: executemany would contend with the turns for the GIL at every row.
_INSERT = f"""INSERT OR REPLACE INTO events
    SELECT {", ".join(f"json_extract(value, '$[{column}]')" for column in range(6))} FROM json_each(?)"""
# The stored totals plus the events that meet a condition, in the columns of `totals`.
_TOTALS = """SELECT project, skill, sum(turns) AS turns, sum(offered) AS offered, sum(loaded) AS loaded,
        sum(taken) AS taken, sum(outcomes) AS outcomes, sum(succeeded) AS succeeded
    FROM (
        SELECT * FROM totals UNION ALL
        SELECT event.project, event.skill, event.kind = 'routed', event.kind = 'offered', event.kind = 'loaded',
            offer.kind NOT NULL, outcome.kind NOT NULL, coalesce(json_extract(outcome.details, '$.success'), 0)
        FROM events event
        LEFT JOIN events offer ON event.kind = 'loaded' AND offer.project = event.project
            AND offer.routing_id = event.routing_id AND offer.kind = 'offered' AND offer.skill = event.skill
        LEFT JOIN events outcome ON event.kind = 'loaded' AND outcome.project = event.project
            AND outcome.routing_id = event.routing_id AND outcome.kind = 'outcome' AND outcome.skill = ''
        WHERE {}
    ) GROUP BY project, skill"""
_STATS = f"""{_TOTALS.format("event.project = :project")}
    HAVING project = :project ORDER BY loaded DESC, offered DESC, skill"""
_OLDEST_TURNS = """CREATE TEMP TABLE oldest AS SELECT project, routing_id FROM events GROUP BY project, routing_id
    ORDER BY max(time) LIMIT (SELECT 1 + CAST(count(DISTINCT routing_id) * ? AS INTEGER) FROM events)"""


class SkillUsage(TypedDict):
    """One skill's figures."""

    name: str
    offered: int
    loaded: int
    load_rate: float | None  # of the turns that offered it, those that loaded it
    succeeded: int
    failed: int
    success_rate: float | None  # of the turns that loaded it and have an outcome, those that succeeded


class UsageStats(TypedDict):
    """A project's figures."""

    turns: int
    skills: list[SkillUsage]  # most loaded first
    never_used: list[str]


def switched_off(variable: str) -> bool:
    """Whether an environment variable says no."""
    return os.environ.get(variable, "").strip().lower() in ("0", "false", "no", "off")


def new_routing_id() -> str:
    """A unique id for a turn. Ids sort by time, so that the log is appended to."""
    return f"{time.time_ns():x}{os.urandom(6).hex()}"


class UsageLog:
    """One repository's usage log. A background thread writes it, so recording never waits or raises.

    `project_dir` is any folder of the repository. The default is the working folder.
    """

    def __init__(self, project_dir: StrPath | None = None) -> None:
        self._database = Database("usage", MIGRATIONS)
        self._project = project_key(project_dir)

    def record(
        self,
        routing_id: str,
        kind: Literal["routed", "offered", "loaded", "outcome"],
        skill: str = "",
        **details: object,
    ) -> None:
        """Log one event of the turn `routing_id`. A later one of the same turn, `kind` and `skill` replaces it.

        `details` are stored as JSON. An outcome has `success`.
        """
        _writer.get().add(self._database.path, (self._project, routing_id, kind, skill, time.time(), details))

    def record_turn(self, offered: Iterable[str], routing_id: str | None = None, **details: object) -> str:
        """Log a turn with its `details`, and the names of the skills that it was `offered`.

        It returns the `routing_id`, a new one by default, for the turn's later events.
        """
        routing_id = routing_id or new_routing_id()
        self.record(routing_id, "routed", "", **details)
        for name in offered:
            self.record(routing_id, "offered", name)
        return routing_id

    def flush(self) -> None:
        """Write this process's events now. If that fails, they are dropped with one warning."""
        _writer.get().flush()

    def stats(self, known_skills: Iterable[str] = ()) -> UsageStats:
        """Add up the log, or raise `StateError`. Those of `known_skills` that no turn loaded are `never_used`."""
        self.flush()
        rows = self._database.read(_STATS, {"project": self._project})
        skills = [_usage(row) for row in rows if row["skill"]]
        used = {skill["name"] for skill in skills if skill["loaded"]}
        turns = sum(row["turns"] for row in rows)
        return {"turns": turns, "skills": skills, "never_used": sorted(set(known_skills) - used)}

    def loaded_anywhere(self) -> set[str]:
        """The names of the skills that were loaded in any project."""
        query = "SELECT skill FROM events WHERE kind = 'loaded' UNION SELECT skill FROM totals WHERE loaded"
        return {row["skill"] for row in self._database.read(query)}


def count_loads(log: UsageLog) -> Counter[str]:
    """How often each skill was loaded. A log that cannot be read counts as empty."""
    with suppress(StateError):
        return Counter({skill["name"]: skill["loaded"] for skill in log.stats()["skills"]})
    return Counter()


class UsageRecorder:
    """How the router, the MCP server and the prompt hook write the log. It does nothing if the user turned that off."""

    def __init__(self, project_dir: StrPath | None = None, enabled: bool = True) -> None:
        self._log = UsageLog(project_dir) if enabled and not switched_off("SKILLSEARCH_USAGE_LOG") else None

    @property
    def is_on(self) -> bool:
        return self._log is not None

    def record_turn(self, routing_id: str, offered: Iterable[str], **details: object) -> None:
        if self._log:
            self._log.record_turn(offered, routing_id, **details)

    def count_loads(self) -> Counter[str]:
        return count_loads(self._log) if self._log else Counter()

    def record_load(self, routing_id: str, name: str) -> None:
        """Under the id of the turn that offered the skill, it counts as an offer taken. A repeat counts once."""
        if self._log:
            self._log.record(routing_id, "loaded", name)

    def record_outcome(self, routing_id: str, success: bool) -> None:
        if self._log:
            self._log.record(routing_id, "outcome", success=success)

    def flush(self) -> None:
        if self._log:
            self._log.flush()


def _usage(row: sqlite3.Row) -> SkillUsage:
    return {
        "name": row["skill"],
        "offered": row["offered"],
        "loaded": row["loaded"],
        "load_rate": row["taken"] / row["offered"] if row["offered"] else None,
        "succeeded": row["succeeded"],
        "failed": row["outcomes"] - row["succeeded"],
        "success_rate": row["succeeded"] / row["outcomes"] if row["outcomes"] else None,
    }


def _write(file: Path, events: list[tuple[object, ...]]) -> None:
    with Database(file.stem, MIGRATIONS, file.parent).write() as connection:
        connection.execute(_INSERT, [json.dumps(events, default=str)])
        pages = connection.execute("PRAGMA page_count").fetchone()[0]
        size = pages * connection.execute("PRAGMA page_size").fetchone()[0]
        if size > MAX_BYTES:
            # Move the oldest turns into the totals, whole and in one transaction. Then shrink the file.
            connection.execute(_OLDEST_TURNS, [1 - MAX_BYTES / 2 / size])
            connection.execute(f"REPLACE INTO totals {_TOTALS.format('(event.project, event.routing_id) IN oldest')}")
            connection.execute("DELETE FROM events WHERE (project, routing_id) IN oldest")
            connection.commit()
            connection.execute("VACUUM")


class _Writer:
    """Collects this process's events, and writes them in batches on a timer."""

    def __init__(self) -> None:
        self._waiting: dict[Path, list[tuple[object, ...]]] = {}
        self._timer: threading.Timer | None = None
        self._adding = threading.Lock()
        self._writing = threading.Lock()
        self._warned: set[Path] = set()

    def add(self, file: Path, event: tuple[object, ...]) -> None:
        with self._adding:
            events = self._waiting.setdefault(file, [])
            if len(events) < MAX_WAITING:
                events.append(event)
            if self._timer:
                return
            self._timer = timer = threading.Timer(WRITE_DELAY_S, self.flush)
        timer.daemon = False  # so an exit waits for it, even that of a multiprocessing worker, which skips atexit
        try:
            timer.start()
        except RuntimeError:  # the interpreter is shutting down
            self.flush()

    def flush(self) -> None:
        with self._writing:
            with self._adding:
                if self._timer:
                    self._timer.cancel()
                self._timer = None
                batches = self._waiting
                self._waiting = {}
            for file, events in batches.items():
                try:
                    _write(file, events)
                except StateError as error:
                    if file not in self._warned:
                        logger.warning("usage is not being logged: %s", error)
                    self._warned.add(file)


_writer = PerProcess(_Writer)
