"""The index's side of its providers: which are stored, a guard around the others, and what they all hold now."""

import logging
from collections.abc import Iterable, Sequence
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from skillsearch.errors import SkillFileError
from skillsearch.index.snapshot import Origin
from skillsearch.loading.provider import FolderProvider
from skillsearch.skill import Reading, Scan, SkillProvider

logger = logging.getLogger(__name__)

# The library's own providers of files, each with a `key` that names them. No subclass counts.
STORED_CLASSES: set[type] = {FolderProvider}  # the catalog, a layer above, adds its own
UNKNOWN = 0  # in place of a hash: it equals no other, not even itself
NO_TOKEN = object()  # in place of a change token that cannot be had. It stays the same, so an outage causes one scan.


def may_be_stored(provider: SkillProvider) -> bool:
    """Nothing tells whose a program's provider is: two tenants may use one class with the same stat keys."""
    return type(provider) in STORED_CLASSES


class GuardedProvider:
    """A provider that is not stored, and whose failure stops no update.

    While it fails, it gives its last good scan, and reports a skill that cannot be read as unchanged.
    """

    def __init__(self, provider: SkillProvider, origin: Origin) -> None:
        self.provider = provider
        self.origin = origin
        self.error: Exception | None = None  # the last one of `scan` or `read`, since the last scan began
        self.unread: set[str] = set()  # the locations to ask for again
        self._scan = Scan({})
        self._is_down = False
        self._token_error: Exception | None = None
        self._is_logged = False

    def scan(self) -> Scan:
        self.error = None
        self.unread = set()
        try:
            scan = self.provider.scan()
            self._scan = scan._replace(stat_keys=dict(scan.stat_keys))  # the provider may go on changing its own
        except Exception as error:
            self.error = error
        self._is_down = self.error is not None
        return self._scan

    def read(self, location: str, unless: str | None = None) -> Reading | None:
        if not (self._is_down and self.unread):  # else each read could wait for the same timeout
            try:
                return self.provider.read(location, unless)
            except SkillFileError:
                raise
            except Exception as error:
                self.error = error
        self.unread.add(location)
        return None

    def change_token(self) -> object:
        try:
            token = self.provider.change_token()
        except Exception as error:
            self._token_error = error
            return NO_TOKEN
        self._token_error = None
        return token

    def log_failure(self) -> None:
        """Log once for each outage."""
        error = self.error or self._token_error
        if error and not self._is_logged:
            name = type(self.provider).__name__
            logger.warning("the provider %s failed, so its skills may be out of date: %r", name, error)
        self._is_logged = error is not None


def unguarded(provider: SkillProvider) -> SkillProvider:
    return provider.provider if isinstance(provider, GuardedProvider) else provider


class Inventory:
    """The locations that the providers hold now. A position is a place in this list; the earlier wins a name clash."""

    def __init__(self, providers: Sequence[SkillProvider], scans: Sequence[Scan]) -> None:
        self.providers = providers
        self.problems = [notice for scan in scans for notice in scan.problems]
        self.warnings = [notice for scan in scans for notice in scan.warnings]
        self.locations = list(chain.from_iterable(scan.stat_keys for scan in scans))
        self.stat_keys = list(chain.from_iterable(scan.stat_keys.values() for scan in scans))
        self.owners = np.repeat(np.arange(len(scans)), [len(scan.stat_keys) for scan in scans])  # provider numbers
        self.stat_ids = hash_texts(map("\0".join, zip(self.locations, self.stat_keys, strict=True)))
        self.stat_ids += self.owners.astype(np.uint64)
        self.stat_ids[~np.fromiter(map(bool, self.stat_keys), np.bool_)] = UNKNOWN

    def origins(self) -> NDArray[np.uint8]:
        """The `Origin` of each position."""
        origins = [each.origin if isinstance(each, GuardedProvider) else Origin.STORED for each in self.providers]
        return np.array(origins, np.uint8).take(self.owners)


def hash_texts(texts: Iterable[str]) -> NDArray[np.uint64]:
    encoded = map(str.encode, texts, repeat("utf-8"), repeat("surrogatepass"))
    return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64)
