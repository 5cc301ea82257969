"""The provider of skills that live in folders, seen by the open standard's rules or as one host sees them."""

import hashlib
import json
import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from skillsearch._util.paths import StrPath, project_levels
from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading.discovery import Found, Walker
from skillsearch.loading.hosts import ANY_HOST, DEFAULT_HOST, HOSTS, SCOPES, in_home
from skillsearch.loading.hosts.settings import HostSettings, SkillRoot, Switches, combine, is_explicit_only
from skillsearch.loading.io import folder_name, read_skill_bytes
from skillsearch.skill import Notice, Reading, Scan, Skill

if TYPE_CHECKING:
    from skillsearch.loading.skill_file import Parse

# File clocks tick as slowly as this, so a file this new can change again without its times showing it.
UNSETTLED_NS = 2_000_000_000


class FolderProvider:
    """Supplies the skills in folders. See `SkillProvider` for its methods.

    Args:
        roots: The folders to search. None takes the hosts' folders for `scopes`.
        scopes: Among "project", "user" and "plugin".
        cwd: Where the project is, and what a relative root starts from. None is the working folder.
        host: See the skills as this host does: its folders, its settings and its winner on a name clash.
            None reads every host's folders, honours every host's settings, and lets the project win.

    Raises:
        InputError: For an unknown scope or host, or a root that is not a folder.
    """

    def __init__(
        self,
        roots: StrPath | Iterable[StrPath] | None = None,
        scopes: str | Iterable[str] = ("project",),
        cwd: StrPath | None = None,
        host: str | None = None,
    ) -> None:
        chosen = [scopes] if isinstance(scopes, str) else list(scopes)
        if not chosen or any(scope not in SCOPES for scope in chosen):
            raise InputError(f"cannot use the scopes {chosen}; choose among {', '.join(SCOPES)}")
        if host is not None and host not in HOSTS:
            raise InputError(f"there is no host {host!r}; choose among {', '.join(HOSTS)}")
        self._host = HOSTS[host] if host else ANY_HOST
        self._is_named = roots is not None
        self._with_plugins = "plugin" in chosen and not self._is_named
        self._levels = project_levels(cwd) if host or not self._is_named else []
        if roots is None:
            self._roots = self._default_roots(chosen)
        else:
            folders = _named_folders(roots, cwd)
            self._roots = [SkillRoot(str(folder), "project", is_foreign=True) for folder in folders]
            with_settings = {each.settings.folder for each in HOSTS.values() if each.settings.folder}
            self._levels += [folder.parents[1] for folder in folders if folder.parent.name in with_settings]

        # The settings of these hosts hold in every folder. Those of the default host also hold in its own.
        self._honoured = [host] if host else list(HOSTS)
        # Unless we speak for a host, the project alone does not depend on the home folder.
        with_user = bool(host) or (not self._is_named and ("user" in chosen or "plugin" in chosen))
        kinds = {name: HOSTS[name].settings for name in [DEFAULT_HOST, *self._honoured]}
        self._settings_files = {name: kind.files(self._levels, with_user) for name, kind in kinds.items()}
        self._registries = [str(in_home(kind.plugin_registry)) for kind in kinds.values() if kind.plugin_registry]

        self._watched = [root.path for root in self._roots]
        self._watched += [str(file) for files in self._settings_files.values() for file in files]
        if self._with_plugins:
            self._watched += self._registries
        self.key = json.dumps([host, *map(os.path.realpath, self._watched), *(root.scope for root in self._roots)])
        self._root_of: dict[str, SkillRoot] = {}
        self._followed: list[str] = []

    def scan(self) -> Scan:
        settings = {name: HOSTS[name].settings(files) for name, files in self._settings_files.items()}
        roots = list(self._existing_roots(settings))
        namespace_of = cache(settings[DEFAULT_HOST].namespace)
        walker = Walker()
        now = time.time_ns()
        stat_keys: dict[str, str] = {}
        root_of: dict[str, SkillRoot] = {}
        for root in roots:
            found = _find_commands(root.path) if root.holds_commands else walker.walk(root.path)
            for location, status in found:
                root_of[location] = root
                end = location.find(os.sep, len(root.path) + 1)  # of the root's subfolder that holds the skill
                apart = namespace_of(location[:end]) if root.is_default_hosts and end > 0 else None
                if apart:
                    namespace, is_off = apart
                    root_of[location] = _with_key(root._replace(namespace=namespace, is_off=is_off))
                stat_keys[location] = self._stat_key(location, status, root_of[location], now)
        self._root_of = root_of
        self._followed = [root.path for root in roots] + walker.link_targets
        warnings = [warning for each in settings.values() for warning in each.warnings] + walker.warnings
        if not roots and (self._roots or not self._is_named):
            places = [root.path for root in self._roots] or self._registries
            message = f"no skills folder found; looked in {', '.join(places)}. Create one, or name a root"
            warnings.append(Notice(Path(places[0]), message))
        return Scan(self._host.by_precedence(stat_keys, root_of), walker.problems, warnings)

    def stat_key(self, location: str) -> str:
        """What `scan` would give for one location now, apart from a change of settings. Empty if it is gone."""
        try:
            return self._stat_key(location, os.stat(location), self._root_of[location], time.time_ns())
        except (OSError, KeyError):
            return ""

    def read(self, location: str, unless: str | None = None, parse: "Parse | None" = None) -> Reading | None:
        root = self._root_of.get(location)
        if root is None:
            raise SkillFileError("it is no longer among the skills; load them again")
        data = read_skill_bytes(location)
        policy = self._policy_file(location)
        only_for_user = bool(policy) and is_explicit_only(policy)
        content_hash = f"{hashlib.sha256(data).hexdigest()}:{root.settings_key}:{only_for_user:d}"
        if content_hash == unless:
            return None
        from skillsearch.loading.skill_file import parse_skill

        skill, _, warnings = parse_skill(data, Path(location), root.scope, root.plugin, parse)
        own_name = _command_name(location, root.path) if root.holds_commands else folder_name(Path(location))
        names = [f"{root.plugin}:{own_name}" if root.plugin else own_name]
        if root.holds_commands:  # it needs no frontmatter
            skill = replace(skill, name=names[0])
            warnings = ()
        names.append(skill.name)
        if root.namespace:
            names += [f"{root.namespace}:{name}" for name in names]
        name = self._host.skill_name(skill, root)
        if name != skill.name:
            skill = replace(skill, name=name)
        if only_for_user or root.is_off or root.switches.hides(names, location):
            skill = replace(skill, hidden=True)
        return Reading(skill, content_hash, warnings)

    def change_token(self) -> object:
        # Most of these do not exist, and asking is several times quicker than catching the error.
        try:
            return [os.access(path, os.F_OK) and os.stat(path).st_mtime_ns for path in self._watched]
        except OSError:
            return object()

    def watch_paths(self) -> list[Path]:
        """The roots, existing or not, and the folders that links led to in the last scan."""
        return list(map(Path, dict.fromkeys([*(root.path for root in self._roots), *self._followed])))

    def is_seen_by_host(self, skill: Skill) -> bool:
        """Whether the host finds a scanned skill by itself, so that its model can invoke it by name."""
        location = str(skill.path)
        root = self._root_of.get(location)
        return bool(root and self._host.name and self._host.finds(location, root))

    def _default_roots(self, scopes: list[str]) -> list[SkillRoot]:
        roots = self._host.roots(scopes, self._levels)
        if "project" in scopes:
            own = {root.path for root in roots}
            installed = [str(level / HOSTS[DEFAULT_HOST].project) for level in self._levels]
            roots += [SkillRoot(folder, "project", is_foreign=True) for folder in installed if folder not in own]
        return roots

    def _existing_roots(self, settings: Mapping[str, HostSettings]) -> Iterator[SkillRoot]:
        roots = list(self._roots)
        if self._with_plugins:
            host = self._host.name
            roots += settings[host or DEFAULT_HOST].plugin_roots(self._levels, for_any_host=not host)
        switches = {name: each.switches() for name, each in settings.items()}
        default_folders = (os.path.normpath(HOSTS[DEFAULT_HOST].project), str(in_home(HOSTS[DEFAULT_HOST].user)))
        for root in roots:
            if os.path.isdir(root.path) or (root.holds_commands and os.path.isfile(root.path)):
                is_default_hosts = root.path.endswith(default_folders)
                in_force = combine(switches[name] for name in (settings if is_default_hosts else self._honoured))
                path = os.path.realpath(root.path)
                yield _with_key(root._replace(path=path, switches=in_force, is_default_hosts=is_default_hosts))
            elif self._is_named:
                _require_folder(root.path)

    def _stat_key(self, location: str, status: os.stat_result, root: SkillRoot, now: int) -> str:
        modified = status.st_mtime_ns
        changed = status.st_ctime_ns
        if abs(now - modified) <= UNSETTLED_NS or abs(now - changed) <= UNSETTLED_NS:
            return ""
        key = f"{status.st_ino}:{status.st_size}:{modified}:{changed}:{root.settings_key}"
        policy = self._policy_file(location)
        if policy:
            with suppress(OSError):
                status = os.stat(policy)
                changed = max(status.st_mtime_ns, status.st_ctime_ns)
                return f"{key}:{status.st_size}:{changed}" if abs(now - changed) > UNSETTLED_NS else ""
        return key

    def _policy_file(self, location: str) -> str:
        """The skill's, or "" if it has none or the host reads none."""
        path = f"{location.rpartition(os.sep)[0]}{os.sep}{self._host.policy_file}"
        return path if self._host.policy_file and os.access(path, os.F_OK) else ""


def _named_folders(roots: StrPath | Iterable[StrPath], cwd: StrPath | None) -> list[Path]:
    named = [roots] if isinstance(roots, str | os.PathLike) else list(roots)
    if "" in named:  # an unset variable, most likely
        raise InputError("a root is empty text; name a folder that holds skills")
    folders = list(dict.fromkeys(Path(cwd or "", os.path.expanduser(root)).absolute() for root in named))
    for folder in folders:
        _require_folder(str(folder))
    return folders


def disabled_skills(cwd: StrPath | None = None) -> Switches:
    """What the user has switched off in any host, for the project at `cwd`."""
    levels = project_levels(cwd)
    return combine(host.settings(host.settings.files(levels, with_user=True)).switches() for host in HOSTS.values())


def _require_folder(root: str) -> None:
    if not os.path.isdir(root):
        fault = "is not a folder" if os.path.exists(root) else "does not exist"
        raise InputError(f"the root {root} {fault}; name a folder that holds skills")


def _with_key(root: SkillRoot) -> SkillRoot:
    return root._replace(settings_key=hashlib.sha256(ascii(root[1:]).encode()).hexdigest()[:12])


def _find_commands(root: str) -> Iterator[Found]:
    """The Markdown files at or under `root`, by folder. Links are left out, since one could point at a private file."""
    from skillsearch.loading.walk import walk_files

    files = [entry.path for _, entry in walk_files(root, skip_folder=lambda name: name.startswith("."))]
    for path in [root, *sorted(files, key=lambda path: path.split(os.sep)[:-1])]:
        if not path.endswith(".md"):
            continue
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode):
                yield path, status


def _command_name(location: str, root: str) -> str:
    """`commands/git/push.md` is `git:push`."""
    relative = os.path.basename(location) if location == root else os.path.relpath(location, root)
    return os.fsencode(relative).decode(errors="replace").removesuffix(".md").replace(os.sep, ":")
