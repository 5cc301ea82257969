"""Keeps the failure of one provider from stopping the update of an index."""

from skillsearch.errors import SkillFileError
from skillsearch.skill import Reading, Scan, SkillProvider


class GuardedProvider:
    """Gives the last good scan of a provider that fails, and reports a skill that cannot be read as unchanged."""

    def __init__(self, provider: SkillProvider) -> None:
        self._provider = provider
        self._scan = Scan({})
        self.error: Exception | None = None  # the last one since the last scan began
        self.unread: set[str] = set()  # the locations to ask for again
        self._is_down = False

    def scan(self) -> Scan:
        self.error = None
        self.unread = set()
        try:
            scan = self._provider.scan()
            self._scan = scan._replace(stat_keys=dict(scan.stat_keys))  # the provider may go on changing its own
        except Exception as error:
            self.error = error
        self._is_down = self.error is not None
        return self._scan

    def read(self, location: str, unless: str | None = None) -> Reading | None:
        if not (self._is_down and self.unread):  # else each read could wait for the same timeout
            try:
                return self._provider.read(location, unless)
            except SkillFileError:
                raise
            except Exception as error:
                self.error = error
        self.unread.add(location)
        return None

    def change_token(self) -> object:
        return self._provider.change_token()
