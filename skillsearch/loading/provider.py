"""The provider of skills that live in folders, seen by the open standard's rules or as one host sees them."""

import hashlib
import json
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from skillsearch._util.paths import StrPath, project_levels
from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading import host_settings
from skillsearch.loading.discovery import Found, Walker
from skillsearch.loading.host_settings import (
    CODEX_POLICY_FILE,
    ClaudeSettings,
    CodexSettings,
    Namespace,
    Switches,
    combine,
)
from skillsearch.loading.hosts import CLAUDE_CODE, CLAUDE_SKILLS, CODEX, HOSTS, SCOPES, in_home, skill_folders
from skillsearch.loading.io import folder_name, read_skill_bytes
from skillsearch.skill import Notice, Reading, Scan, Skill

# File clocks tick as slowly as this, so a file this new can change again without its times showing it.
UNSETTLED_NS = 2_000_000_000


class _Root(NamedTuple):
    """A folder to search, and everything apart from a skill's own files that shapes the skills in it."""

    path: str
    scope: str
    plugin: str = ""
    holds_commands: bool = False  # Claude Code's commands: one Markdown file each
    is_foreign: bool = False  # the host does not read this folder itself
    switches: Switches = Switches()
    is_claudes: bool = False  # it is a `.claude/skills`
    namespace: Namespace = Namespace()  # of the subfolder that holds the skill
    settings_key: str = ""  # changes with the fields above

    def with_key(self) -> "_Root":
        return self._replace(settings_key=hashlib.sha256(ascii(self[1:]).encode()).hexdigest()[:12])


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
        self._host, self._named = host, roots is not None
        self._with_plugins = "plugin" in chosen and not self._named
        self._levels = project_levels(cwd) if host or not self._named else []
        if roots is None:
            self._roots = _default_roots(host, chosen, self._levels)
        else:
            named = [roots] if isinstance(roots, str | os.PathLike) else list(roots)
            if "" in named:  # an unset variable, most likely
                raise InputError("a root is empty text; name a folder that holds skills")
            folders = dict.fromkeys(Path(cwd or "", os.path.expanduser(root)).absolute() for root in named)
            self._roots = [_Root(_require_folder(str(folder)), "project", is_foreign=True) for folder in folders]
            self._levels += [folder.parents[1] for folder in folders if folder.parent.name in (".claude", ".codex")]
        # Unless we speak for a host, the project alone does not depend on the home folder.
        with_user = bool(host) or (not self._named and bool({"user", "plugin"} & set(chosen)))
        self._claude_files = ClaudeSettings.files(self._levels, with_user)
        self._codex_files = CodexSettings.files(self._levels, with_user) if host in (None, CODEX) else []
        registries = [in_home(host_settings.PLUGIN_REGISTRY)] * self._with_plugins
        files = [*self._claude_files, *self._codex_files, *registries]
        self._watched = [*(root.path for root in self._roots), *map(str, files)]
        self._key = json.dumps([host, *map(os.path.realpath, self._watched), *(root.scope for root in self._roots)])
        self._root_of: dict[str, _Root] = {}
        self._followed: list[str] = []

    @property
    def key(self) -> str:
        return self._key

    def scan(self) -> Scan:
        claude, codex = ClaudeSettings(self._claude_files), CodexSettings(self._codex_files)
        roots, walker, now = list(self._existing_roots(claude, codex)), Walker(), time.time_ns()
        stat_keys: dict[str, str] = {}
        root_of: dict[str, _Root] = {}
        namespace_of = cache(claude.namespace)
        for root in roots:
            for location, status in _find_commands(root.path) if root.holds_commands else walker.walk(root.path):
                root_of[location] = _with_namespace(root, location, namespace_of)
                stat_keys[location] = self._stat_key(location, status, root_of[location], now)
        if self._host == CLAUDE_CODE:  # it keeps a namespace's skills apart, so they shadow no other
            stat_keys = dict(sorted(stat_keys.items(), key=lambda item: _clash_rank(item[0], root_of[item[0]])))
        self._root_of, self._followed = root_of, [*(root.path for root in roots), *walker.link_targets]
        warnings = [*claude.warnings, *codex.warnings, *walker.warnings]
        if not roots:
            places = [root.path for root in self._roots] or [str(in_home(host_settings.PLUGIN_REGISTRY))]
            message = f"no skills folder found; looked in {', '.join(places)}. Create one, or name a root"
            warnings.append(Notice(Path(places[0]), message))
        return Scan(stat_keys, walker.problems, warnings)

    def stat_key(self, location: str) -> str:
        """What `scan` would give for one location now, apart from a change of settings. Empty if it is gone."""
        try:
            return self._stat_key(location, os.stat(location), self._root_of[location], time.time_ns())
        except (OSError, KeyError):
            return ""

    def read(self, location: str, unless: str | None = None) -> Reading | None:
        root = self._root_of.get(location)
        if root is None:
            raise SkillFileError("it is no longer among the skills; load them again")
        data = read_skill_bytes(location)
        policy = self._policy_file(location)
        is_explicit_only = bool(policy) and host_settings.is_explicit_only(policy)
        content_hash = f"{hashlib.sha256(data).hexdigest()}:{root.settings_key}:{is_explicit_only:d}"
        if content_hash == unless:
            return None
        from skillsearch.loading.skill_file import parse_skill

        skill, _, warnings = parse_skill(data, Path(location), root.scope, root.plugin)
        own_name = _command_name(location, root.path) if root.holds_commands else folder_name(Path(location))
        names = [f"{root.plugin}:{own_name}" if root.plugin else own_name]
        if root.holds_commands:  # it needs no frontmatter
            skill, warnings = replace(skill, name=names[0]), ()
        names.append(skill.name)
        if root.namespace.name:
            names += [f"{root.namespace.name}:{name}" for name in names]
        if self._host == CLAUDE_CODE and not root.plugin and self.is_seen_by_host(skill):
            skill = replace(skill, name=own_name)  # Claude Code names a skill by its folder
        if is_explicit_only or root.namespace.is_off or root.switches.hides(names, location):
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
        root = self._root_of.get(str(skill.path))
        if root is None or root.is_foreign or self._host is None:
            return False
        in_category = os.path.dirname(os.path.dirname(str(skill.path))) != root.path
        return not (self._host == CLAUDE_CODE and in_category and not root.plugin and not root.holds_commands)

    def _existing_roots(self, claude: ClaudeSettings, codex: CodexSettings) -> Iterator[_Root]:
        plugins: Iterable[host_settings.PluginFolder] = ()
        if self._with_plugins and self._host in (None, CLAUDE_CODE):
            plugins = claude.plugin_folders(self._levels, on_by_default=self._host is None)
        elif self._with_plugins and self._host == CODEX:
            plugins = codex.plugin_folders()
        own, both = codex.switches(), combine([claude.switches(), codex.switches()])
        claude_folders = (os.path.normpath(CLAUDE_SKILLS), str(in_home(CLAUDE_SKILLS)))
        for root in [*self._roots, *(_Root(str(path), "plugin", name, commands) for name, path, commands in plugins)]:
            if root.holds_commands and self._host != CLAUDE_CODE:
                continue
            if os.path.isdir(root.path) or (root.holds_commands and os.path.isfile(root.path)):
                # Claude Code's settings also hold for its folders when another host is served from them.
                is_claudes = root.path.endswith(claude_folders)
                switches = both if is_claudes or self._host in (None, CLAUDE_CODE) else own
                yield root._replace(
                    path=os.path.realpath(root.path), switches=switches, is_claudes=is_claudes
                ).with_key()
            elif self._named:
                _require_folder(root.path)

    def _stat_key(self, location: str, status: os.stat_result, root: _Root, now: int) -> str:
        modified, changed = status.st_mtime_ns, status.st_ctime_ns
        if abs(now - modified) <= UNSETTLED_NS or abs(now - changed) <= UNSETTLED_NS:
            return ""
        key = f"{status.st_ino}:{status.st_size}:{modified}:{changed}:{root.settings_key}"
        if policy := self._policy_file(location):
            with suppress(OSError):
                status = os.stat(policy)
                changed = max(status.st_mtime_ns, status.st_ctime_ns)
                return f"{key}:{status.st_size}:{changed}" if abs(now - changed) > UNSETTLED_NS else ""
        return key

    def _policy_file(self, location: str) -> str:
        """The skill's `agents/openai.yaml`, or "" if it has none or the host does not read it."""
        path = f"{location.rpartition(os.sep)[0]}{os.sep}{CODEX_POLICY_FILE}"
        return path if self._host != CLAUDE_CODE and os.access(path, os.F_OK) else ""


def _with_namespace(root: _Root, location: str, namespace_of: Callable[[str], Namespace | None]) -> _Root:
    """`root` as it holds for one of its skills."""
    end = location.find(os.sep, len(root.path) + 1)
    namespace = namespace_of(location[:end]) if root.is_claudes and end > 0 else None
    return root._replace(namespace=namespace).with_key() if namespace else root


def _clash_rank(location: str, root: _Root) -> int:
    """Lower wins. A plugin's top SKILL.md is an ordinary skill."""
    if not root.namespace.name or os.path.dirname(os.path.dirname(location)) == root.path:
        return 0
    return 2 if root.namespace.is_off else 1


def _require_folder(root: str) -> str:
    if not os.path.isdir(root):
        fault = "is not a folder" if os.path.exists(root) else "does not exist"
        raise InputError(f"the root {root} {fault}; name a folder that holds skills")
    return root


def _default_roots(host: str | None, scopes: list[str], levels: list[Path]) -> list[_Root]:
    folders = skill_folders(host, scopes, levels)
    if "user" in scopes and host == CLAUDE_CODE:
        folders = {host_settings.CLAUDE_MANAGED / CLAUDE_SKILLS: "user"} | folders
    elif "user" in scopes and host == CODEX:
        folders[host_settings.CODEX_MANAGED / "skills"] = "user"
    roots = [_Root(str(folder), scope) for folder, scope in folders.items()]
    if host == CLAUDE_CODE:  # any skill wins over a command of its name
        roots += [_Root(str(path.with_name("commands")), scope, holds_commands=True) for path, scope in folders.items()]
    if "project" in scopes:  # `install` puts skills here, whichever host asked for them
        installed = (level / CLAUDE_SKILLS for level in levels)
        roots += [_Root(str(folder), "project", is_foreign=True) for folder in installed if folder not in folders]
    return roots


def _find_commands(root: str) -> Iterator[Found]:
    """The Markdown files at or under `root`. Links are left out, since one could point at a private file."""
    paths = [root]
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        paths += [os.path.join(folder, name) for name in sorted(files)]
    for path in paths:
        with suppress(OSError):
            if path.endswith(".md") and stat.S_ISREG((status := os.lstat(path)).st_mode):
                yield path, status


def _command_name(location: str, root: str) -> str:
    """`commands/git/push.md` is `git:push`."""
    relative = os.path.basename(location) if location == root else os.path.relpath(location, root)
    return os.fsencode(relative).decode(errors="replace").removesuffix(".md").replace(os.sep, ":")
