"""What is known of every location, shadowed and broken ones too, so that only what changed is read again."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from skillsearch._util.arrays import Array, ArrayFile
from skillsearch.errors import SkillFileError
from skillsearch.index.builder import ParsedSkill
from skillsearch.index.snapshot import Snapshot
from skillsearch.loading.discovery import settle_clashes
from skillsearch.skill import Notice, Progress, Scan, SkillProvider

StoredNotice = tuple[str, str, int]


class Entry(NamedTuple):
    provider: int
    stamp: str
    revision: str | None  # None: the file cannot be used, and `notices` says why
    name: str
    digest: str
    notices: Sequence[StoredNotice]


class Manifest:
    def __init__(self, providers: Sequence[SkillProvider], stored: ArrayFile | None) -> None:
        self._providers = providers
        rows = json.loads(stored.arrays["entries"].tobytes()) if stored else {}
        self._entries = {location: Entry(*row) for location, row in rows.items()}
        self.fresh: dict[str, ParsedSkill] = {}
        self.is_settled = True  # the same stamps would give the same entries

    def follow(self, scans: Sequence[Scan], progress: Progress) -> None:
        """Read what the scans show to be new or changed."""
        found: dict[str, tuple[int, str]] = {}
        for provider, scan in enumerate(scans):
            for location, stamp in scan.stamps.items():
                found.setdefault(location, (provider, stamp))
        before, self._entries = self._entries, {}
        for done, (location, (provider, stamp)) in enumerate(found.items()):
            known = before.get(location)
            if known and stamp and known.stamp == stamp and known.revision:
                self._entries[location] = known
            else:
                progress("read", done, len(found))
                self._read(location, provider, stamp, known)
        progress("read", len(found), len(found))

    def choose_rows(self, previous: Snapshot | None) -> tuple[list[int | ParsedSkill], dict[str, list[StoredNotice]]]:
        """The skills that win their names, in order, as rows of `previous` where it has them; and what to report."""
        indexed = {version: row for row, version in enumerate(previous.versions.tolist())} if previous else {}
        while True:
            usable = [(at, entry.name, entry.digest) for at, entry in self._entries.items() if entry.revision]
            winners, shadowed = settle_clashes(usable)
            winners.sort(key=lambda location: self._entries[location].name)
            rows = [indexed.get(_version(at, self._entries[at].revision), self.fresh.get(at)) for at in winners]
            if None not in rows:
                break
            for location, row in zip(winners, rows, strict=True):
                if row is None:  # it was shadowed, or the snapshot was lost
                    self._read(location, self._entries[location].provider, self._entries[location].stamp)
        problems = [notice for entry in self._entries.values() if not entry.revision for notice in entry.notices]
        warnings = [notice for location in winners for notice in self._entries[location].notices]
        notices = {"problems": problems, "warnings": warnings + _stored(shadowed)}
        return [row for row in rows if row is not None], notices

    def arrays(self) -> dict[str, Array]:
        return {"entries": np.frombuffer(json.dumps(self._entries).encode(), np.uint8)}

    def _read(self, location: str, provider: int, stamp: str, known: Entry | None = None) -> None:
        try:
            reading = self._providers[provider].read(location, known.revision if known else None)
        except SkillFileError as error:
            if isinstance(error.__cause__, OSError):  # it may pass with no change to the file
                self.is_settled = False
            self._entries[location] = Entry(provider, stamp, None, "", "", [(location, str(error), error.line)])
            return
        if reading:
            skill, revision, warnings = reading
            self.fresh[location] = ParsedSkill(skill, (provider, location, revision), _version(location, revision))
            self._entries[location] = Entry(provider, stamp, revision, skill.name, skill.digest, _stored(warnings))
        elif known:
            self._entries[location] = known._replace(stamp=stamp)


def _version(location: str, revision: str | None) -> int:
    return xxh3_64_intdigest(f"{location}\0{revision}".encode(errors="surrogatepass"))


def _stored(notices: Sequence[Notice]) -> list[StoredNotice]:
    return [(str(path), message, line) for path, message, line in notices]
