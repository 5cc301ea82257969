"""What `setup` did to a host's file, kept in the state folder so that it can be undone."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any

from skillsearch._util.paths import state_folder
from skillsearch._util.records import NewerRecordError, RecordError, read_record, write_record
from skillsearch.errors import StateError
from skillsearch.loading.hosts.base import Setting

VERSION = 2

JsonObject = dict[str, Any]


@dataclass
class SetupRecord:
    """What the file itself does not show. An entry's kind is "server", or a hook's event."""

    # What was there but empty, by its keys joined with "/"; "" is the file. Anything else that undoing empties goes.
    empty: dict[str, Any] = field(default_factory=dict)
    replaced: dict[str, JsonObject] = field(default_factory=dict)  # the user's own entries: each field as it was
    written: dict[str, JsonObject] = field(default_factory=dict)  # our entries, as they were before the user's edits
    added: list[Setting] = field(default_factory=list)
    outdated: list[Setting] = field(default_factory=list)  # what version 1 added. It is only ever taken back


def load_record(settings: Path) -> SetupRecord:
    """A file that has moved behind a link, or back, may have a record under each name. They add up."""
    record = SetupRecord()
    for path in _record_paths(settings):
        try:
            part = read_record(path, VERSION, _parse) or SetupRecord()
        except NewerRecordError as error:
            message = f"{path} has format {error.version}, from a newer skillsearch. Upgrade skillsearch"
            raise StateError(message) from None
        except RecordError as error:
            message = f"cannot read {path}, the record of what was added to {settings}. Mend or delete it"
            raise StateError(message) from error
        record.empty |= part.empty
        record.replaced |= part.replaced
        record.written |= part.written
        record.added += part.added
        record.outdated += part.outdated
    return record


def save_record(settings: Path, record: SetupRecord) -> None:
    own, *others = _record_paths(settings)
    write_record(own, VERSION, {"file": str(settings), **asdict(record)}, indent=1)
    for path in others:
        path.unlink(missing_ok=True)


def delete_record(settings: Path) -> None:
    for path in _record_paths(settings):
        path.unlink(missing_ok=True)


def recorded_files() -> Iterator[tuple[Path, Path]]:
    """Each record that can be read, and the file that it is about."""
    for path in sorted((state_folder() / "setup").glob("*.json")):
        with suppress(RecordError, OSError):
            file = read_record(path, None, itemgetter("file"))
            if isinstance(file, str):
                yield path, Path(file)


def _record_paths(settings: Path) -> list[Path]:
    """The first is the one to write."""
    real = os.path.realpath(settings)
    names = [hashlib.sha256(os.fsencode(name)).hexdigest()[:32] for name in (settings, real)]
    paths = [state_folder() / "setup" / f"{name}.json" for name in names]
    paths += [path for path, file in recorded_files() if os.path.realpath(file) == real]
    return list(dict.fromkeys(paths))


def _parse(stored: Any) -> SetupRecord:
    record = SetupRecord(dict(stored["empty"]), dict(stored["replaced"]))
    if stored["version"] == 1:
        for section, values in stored["listing"].items():
            record.outdated += [Setting((*section.split(), key), value) for key, value in values.items()]
        return record
    record.written = dict(stored["written"])
    record.added = [Setting(tuple(keys), *rest) for keys, *rest in stored["added"]]
    record.outdated = [Setting(tuple(keys), *rest) for keys, *rest in stored["outdated"]]
    return record
