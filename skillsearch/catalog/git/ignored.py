"""Which of a skill's files git ignores, apart from those that it ignores only because it ignores the whole skill.

Git names one rule for a path, and looks neither into an ignored folder nor through a link. So each skill's rule files
are copied to a scratch repository, where the rules that ignore its SKILL.md can be taken out. One git process then
answers for all skills.
"""

import codecs
import os
import posixpath
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from skillsearch.catalog.git.run import GitError, call_git, neutral_environment, run_git
from skillsearch.errors import CatalogError
from skillsearch.loading.io import is_skill_file

RULE_FILE = ".gitignore"
MAX_WHOLE_SKILL_RULES = 20  # for one skill; each costs a git process


class _View(NamedTuple):
    """A skill as one repository sees it. A link, or a repository in a repository, has several views."""

    skill: Path
    top: Path
    paths: dict[str, str]  # from `top`, by the file's name in the skill


def find_ignored(skills: Mapping[Path, Collection[str]], root: Path, *, personal: bool = True) -> dict[Path, set[str]]:
    """Which of these files, by their names in each skill's folder, git ignores. A tracked file is never ignored.

    `root` stands in for the top of a repository, for the skills in it that have none. The user's global rules count
    if `personal`. With no rules, git need not be installed.
    """
    top_of = cache(lambda parent: _top_of(parent, root))
    with_more = {skill: names for skill, names in skills.items() if not all(map(is_skill_file, names))}
    views = [view for skill, names in with_more.items() for view in _views(skill, names, top_of)]
    top_rules = {top: _top_rules(top, personal) for top in {view.top for view in views}}
    tracked = cache(_tracked)
    ignored: dict[Path, set[str]] = {skill: set() for skill in skills}
    rule_files = {
        Path(str(number), folder, RULE_FILE): rules
        for number, view in enumerate(views)
        for folder, rules in _rules_by_folder(view, top_rules[view.top])
    }
    if rule_files:
        with tempfile.TemporaryDirectory() as scratch:
            for path, rules in rule_files.items():
                Path(scratch, path).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, path).write_bytes(rules)
            for view, name in _ask(Path(scratch), views, tracked):
                ignored[view.skill].add(name)
    for view in views:
        ignored[view.skill] = {name for name in ignored[view.skill] if view.paths.get(name) not in tracked(view.top)}
    return ignored


def rules_above(parent: Path, root: Path) -> list[object]:
    """All that `find_ignored` reads outside a skill's own folder, for the skills in `parent`."""
    found: list[object] = []
    for place in dict.fromkeys([parent, parent.resolve()]):
        top = _top_of(place, root) or place
        folders = [folder for folder in (place, *place.parents) if folder.is_relative_to(top)]
        found += [top, _top_rules(top, personal=True), sorted(_tracked(top))]
        found += [_read_rules(folder / RULE_FILE) for folder in folders]
    return found


def _top_of(parent: Path, root: Path) -> Path | None:
    return next(filter(_is_repository, (parent, *parent.parents)), root if parent.is_relative_to(root) else None)


def _views(skill: Path, names: Collection[str], top_of: Callable[[Path], Path | None]) -> Iterator[_View]:
    real = skill.resolve()
    for place in {skill, real}:
        top = top_of(place.parent) or place
        prefix = place.relative_to(top)
        yield _View(skill, top, {name: (prefix / name).as_posix() for name in names})
    for top in filter(_is_repository, (real / folder for folder in _folders(names))):
        inside = [name for name in names if (real / name).is_relative_to(top)]
        yield _View(skill, top, {name: (real / name).relative_to(top).as_posix() for name in inside})


def _is_repository(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git/HEAD")  # noqa: PTH113


def _folders(paths: Collection[str]) -> set[PurePosixPath]:
    """Every folder above these files, "." included."""
    nearest = set(map(PurePosixPath, set(map(posixpath.dirname, paths))))
    return nearest.union(*(folder.parents for folder in nearest))


def _top_rules(top: Path, personal: bool) -> bytes:
    """The rules that count from the top, beside its own rule file. Later ones win."""
    global_file = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    exclude = top / ".git/info/exclude"
    if personal:
        with suppress(CatalogError):  # git fails when there is no such setting
            global_file = top / run_git("-C", top, "config", "--type=path", "--get", "core.excludesFile")
    if (top / ".git").is_file():  # a worktree or a submodule
        with suppress(GitError):
            exclude = top / run_git("-C", top, "rev-parse", "--git-path", "info/exclude")
    return b"".join(map(_read_rules, [global_file, exclude] if personal else [exclude]))


def _read_rules(path: Path) -> bytes:
    return path.read_bytes().removeprefix(codecs.BOM_UTF8) + b"\n" if os.path.isfile(path) else b""  # noqa: PTH113


def _rules_by_folder(view: _View, top_rules: bytes) -> Iterator[tuple[PurePosixPath, bytes]]:
    for folder in _folders(view.paths.values()):
        rules = (b"" if folder.parts else top_rules) + _read_rules(view.top / folder / RULE_FILE)
        if any(line and not line.startswith(b"#") for line in rules.splitlines()):
            yield folder, rules


def _ask(scratch: Path, views: list[_View], tracked: Callable[[Path], set[str]]) -> list[tuple[_View, str]]:
    """The files that the rules match, once no rule ignores a whole skill."""
    run_git("init", "--quiet", "--template=", scratch, env=neutral_environment())
    files = {f"{number}/{path}": (view, name) for number, view in enumerate(views) for name, path in view.paths.items()}
    for _ in range(MAX_WHOLE_SKILL_RULES):
        rules = _matching_rules(scratch, list(files))
        whole = [
            rules[path]
            for path, (view, name) in files.items()
            if path in rules and is_skill_file(name) and view.paths[name] not in tracked(view.top)
        ]
        if not whole:
            return [file for path, file in files.items() if path in rules]
        for rule_file, line in whole:
            lines = (scratch / rule_file).read_bytes().split(b"\n")
            lines[line - 1] = b""
            (scratch / rule_file).write_bytes(b"\n".join(lines))
    raise CatalogError(f"{MAX_WHOLE_SKILL_RULES} or more of git's rules ignore one whole skill; keep one of them")


def _matching_rules(repository: Path, paths: list[str]) -> dict[str, tuple[str, int]]:
    """The file and line of the rule that ignores each path, if any does."""
    command = ("-C", repository, "check-ignore", "--no-index", "--verbose", "-z", "--stdin")
    status, output, errors = call_git(*command, env=neutral_environment(), stdin=os.fsencode("\0".join(paths)))
    if status not in (0, 1):  # 1: nothing is ignored
        raise GitError(f"cannot tell which files git ignores: {errors.decode(errors='replace').strip()}")
    fields = os.fsdecode(output).split("\0")[:-1]
    records = (fields[start : start + 4] for start in range(0, len(fields), 4))
    return {path: (file, int(line)) for file, line, pattern, path in records if not pattern.startswith("!")}


def _tracked(top: Path) -> set[str]:
    return set(run_git("-C", top, "ls-files", "-z").split("\0")) if _is_repository(top) else set()
