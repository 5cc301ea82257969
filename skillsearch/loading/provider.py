"""The provider of skills that live in folders."""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from skillsearch._util.paths import StrPath
from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading import hosts
from skillsearch.loading.claude_settings import ClaudeSettings, settings_files
from skillsearch.loading.discovery import Walker
from skillsearch.loading.io import read_skill_bytes
from skillsearch.skill import Notice, Reading, Scan

# File clocks tick as slowly as this, so a file this new can change again without its times showing it.
UNSETTLED_NS = 2_000_000_000


class _Origin(NamedTuple):
    """Everything apart from its file that shapes a skill."""

    scope: str
    plugin: str
    hidden: frozenset[str]
    mark: str  # the three above, as short text


class FolderProvider:
    """Skills under the named `roots`, or else in the hosts' folders for `scopes`, as seen from `cwd`."""

    def __init__(
        self,
        roots: StrPath | Iterable[StrPath] | None = None,
        scopes: str | Iterable[str] = ("project",),
        cwd: StrPath | None = None,
        host: str | None = None,
    ) -> None:
        chosen = [scopes] if isinstance(scopes, str) else list(scopes)
        if not chosen or any(scope not in hosts.SCOPES for scope in chosen):
            raise InputError(f"cannot use the scopes {chosen}; choose among {', '.join(hosts.SCOPES)}")
        self._named = roots is not None
        self._project = [] if self._named else hosts.project_levels(cwd)
        self._registry: Path | None = None
        if roots is not None:
            named = [roots] if isinstance(roots, str | os.PathLike) else list(roots)
            if "" in named:  # an unset variable, most likely
                raise InputError("a root is empty text; name a folder that holds skills")
            self._roots = {Path(cwd or "", os.path.expanduser(root)).absolute(): "project" for root in named}
            configs = [root.parent for root in self._roots if root.parent.name == ".claude"]
        else:
            self._roots = dict.fromkeys(hosts.project_folders(cwd) if "project" in chosen else (), "project")
            configs = [level / ".claude" for level in self._project]
            if "user" in chosen:
                for name in [host] if host else hosts.HOSTS:
                    self._roots.setdefault(hosts.user_folder(name), "user")
            if "plugin" in chosen:
                self._registry = hosts.claude_config_folder() / "plugins" / "installed_plugins.json"
            if "user" in chosen or "plugin" in chosen:  # the project alone does not depend on the home folder
                configs.append(hosts.claude_config_folder())
        self._settings = settings_files(configs)
        files = [*self._settings, *filter(None, [self._registry])]
        self._signals = [str(path) for path in (*self._roots, *files)]
        self._key = json.dumps([*map(os.path.realpath, self._signals), *self._roots.values()])
        self._origins: dict[str, _Origin] = {}
        self._followed: list[str] = []

    @property
    def key(self) -> str:
        return self._key

    def scan(self) -> Scan:
        settings, walker, now = ClaudeSettings(self._settings), Walker(), time.time_ns()
        stamps: dict[str, str] = {}
        origins: dict[str, _Origin] = {}
        roots = list(self._existing_roots(settings))
        for root, origin in roots:
            for path, status in walker.walk(root):
                modified, changed = status.st_mtime_ns, status.st_ctime_ns
                settled = abs(now - modified) > UNSETTLED_NS and abs(now - changed) > UNSETTLED_NS
                stamps[path] = f"{status.st_ino}:{status.st_size}:{modified}:{changed}:{origin.mark}" if settled else ""
                origins[path] = origin
        self._origins, self._followed = origins, [*(root for root, _ in roots), *walker.link_targets]
        warnings = [*settings.warnings, *walker.warnings]
        if not roots and (places := [*self._roots, *filter(None, [self._registry])]):
            message = f"no skills folder found; looked in {', '.join(map(str, places))}. Create one, or name a root"
            warnings.append(Notice(places[0], message))
        return Scan(stamps, walker.problems, warnings)

    def read(self, location: str, unless: str | None = None) -> Reading | None:
        origin = self._origins.get(location)
        if origin is None:
            raise SkillFileError("it is no longer among the skills; load them again")
        data = read_skill_bytes(location)
        if unless is not None and unless == f"{hashlib.sha256(data).hexdigest()}:{origin.mark}":
            return None
        from skillsearch.loading.skill_file import parse_skill

        skill, digest, warnings = parse_skill(data, Path(location), origin.scope, origin.plugin, origin.hidden)
        return Reading(skill, f"{digest}:{origin.mark}", warnings)

    def change_token(self) -> object:
        # Most of these do not exist, and asking is several times quicker than catching the error.
        try:
            return [os.access(path, os.F_OK) and os.stat(path).st_mtime_ns for path in self._signals]
        except OSError:
            return object()

    def watch_paths(self) -> list[Path]:
        """The roots, existing or not, and the folders that links led to in the last scan."""
        return list(dict.fromkeys([*self._roots, *map(Path, self._followed)]))

    def _existing_roots(self, settings: ClaudeSettings) -> Iterator[tuple[str, _Origin]]:
        hidden = settings.hidden_skills()
        overrides = hashlib.sha256(json.dumps(sorted(hidden)).encode()).hexdigest()[:16] if hidden else ""
        roots = [(root, scope, "") for root, scope in self._roots.items()]
        if self._registry:
            roots += [(root, "plugin", name) for name, root in settings.plugin_folders(self._registry, self._project)]
        for root, scope, plugin in roots:
            if os.path.isdir(root):
                yield os.path.realpath(root), _Origin(scope, plugin, hidden, f"{scope}:{plugin!a}:{overrides}")
            elif self._named:
                fault = "is not a folder" if os.path.exists(root) else "does not exist"
                raise InputError(f"the root {root} {fault}; name a folder that holds skills")
