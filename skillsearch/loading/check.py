"""`skillsearch check`: which skills do not load, and what to fix in those that do."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch._util.paths import cache_folder, project_root
from skillsearch._util.records import Memo
from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading import discovery
from skillsearch.loading.calls import Call, find_calls
from skillsearch.loading.hosts import DEFAULT_HOST, PROJECT_FOLDERS, SCOPES
from skillsearch.loading.io import SKILL_FILE, decode_text, is_skill_file, read_skill_bytes
from skillsearch.loading.links import Link, dead_links_on_disk, find_links, may_link
from skillsearch.loading.lint import Remark, lint
from skillsearch.loading.provider import FolderProvider
from skillsearch.loading.skill_file import read_document
from skillsearch.loading.walk import walk_folders
from skillsearch.skill import Notice

_MISNAMED = re.compile(r"\s*skills?\s*(?:\.(?:md|mdx|markdown|txt))*\s*", re.IGNORECASE)
_ABOUT_THE_FOLDER = re.compile(r"[A-Z_-]{4,}\b.*|(?i:readme|index).*")  # LICENSE.md, CLAUDE.md, readme.de.md


class CheckReport(NamedTuple):
    skills: list[Path]  # the files that load
    problems: list[Notice]  # the files that do not
    warnings: list[Notice]  # repaired, shadowed, unfinished, or outside the standard
    notes: list[Notice]  # what may well be intended: a template that is skipped, a field of the author's own


class _Findings(NamedTuple):
    """All that depends on one file alone, and so holds until that changes. The lists may have come through JSON."""

    name: str
    digest: str
    warnings: list[Remark]
    notes: list[Remark]
    calls: list[Any]
    links: list[Any]


class Catalog:
    """What the package manager knows about a skill's folder. By default, nothing."""

    def is_export(self, folder: Path) -> bool:
        """Whether `skillsearch export` wrote it, which changes the advice on a name clash."""
        return False

    def install_command(self, folder: Path, name: str) -> str | None:
        """What installs the skill of this `name` from the source that the folder came from, if that has one."""
        return None


def check_skills(provider: FolderProvider, catalog: Catalog | None = None) -> CheckReport:
    """Check every skill that `provider` finds, and look for the ones that it skips. Unchanged files are not read."""
    catalog = catalog or Catalog()
    scan = provider.scan()
    project = str(project_root())
    report = CheckReport([], [*scan.problems], [*scan.warnings], [])
    memo = Memo(cache_folder(), "checks", provider.key)
    entries = []
    paths = {location: Path(location) for location in scan.stat_keys}
    calls = {}
    notes_by_digest: dict[str, list[Notice]] = {}  # a skill's copies for other hosts share one note
    for location, path in paths.items():
        stat_key = scan.stat_keys[location]
        try:
            found = _Findings(*memo.get(location, stat_key) or _examine(provider, path))
        except SkillFileError as error:
            report.problems.append(Notice(path, str(error), error.line))
            continue
        memo.put(location, stat_key, found)
        report.warnings.extend(Notice(path, *remark) for remark in found.warnings)
        for link in dead_links_on_disk(location, [Link(*link) for link in found.links], project):
            message = f"it links to {link.target}, which does not exist; add the file or correct the link"
            report.warnings.append(Notice(path.parent / link.file, message, link.line))
        notes_by_digest.setdefault(found.digest, [Notice(path, *remark) for remark in found.notes])
        calls[path] = [Call(*call) for call in found.calls]
        entries.append((location, found.name, found.digest))
    memo.save()
    report.notes.extend(note for notes in notes_by_digest.values() for note in notes)
    winners, shadowed = discovery.settle_clashes(entries)
    report.skills.extend(paths[winner] for winner in winners)
    names = {paths[location]: name for location, name, _ in entries}
    winner_of = {names[winner]: winner for winner in report.skills}
    report.warnings.extend(_advise_on_clash(notice, winner_of[names[notice.path]], catalog) for notice in shadowed)
    report.warnings.extend(_missing_skills({path: calls[path] for path in report.skills}, names, catalog))
    met = [*scan.stat_keys, *(str(problem.path) for problem in scan.problems)]
    real_paths = cache(lambda: set(map(os.path.realpath, met)))  # few projects need them
    for root in provider.watch_paths():
        _report_skipped(os.path.realpath(root), real_paths, report)
    return _in_order(report)


def check_paths(paths: Sequence[str], provider: FolderProvider, catalog: Catalog) -> CheckReport:
    """`check_skills` for some files and folders. Those in the provider's folders are checked among its others."""
    inside, outside = split_paths(paths, provider)
    report = check_skills(FolderProvider(outside), catalog) if outside else CheckReport([], [], [], [])
    wanted = set(inside)

    def is_wanted(path: Path) -> bool:
        return not wanted.isdisjoint([path, *path.parents, Path(os.path.realpath(path.parent))])

    if inside:
        whole = check_skills(provider, catalog)
        report.skills.extend(filter(is_wanted, whole.skills))
        for notices, more in zip(report[1:], whole[1:], strict=True):
            notices.extend(notice for notice in more if is_wanted(notice.path))
    return _in_order(report)


def split_paths(paths: Sequence[str], provider: FolderProvider) -> tuple[list[Path], list[Path]]:
    """The folders that `paths` stand for: those inside the provider's roots, and further roots for the others."""
    inside = []
    outside = []
    roots = [os.path.realpath(root) for root in provider.watch_paths()]
    for folder in map(_folder_to_check, paths):
        if any(folder.is_relative_to(root) for root in roots):
            inside.append(folder)
        else:
            outside += [*filter(os.path.isdir, (folder / name for name in PROJECT_FOLDERS)), folder]
    return inside, outside


def _examine(provider: FolderProvider, path: Path) -> _Findings:
    parse = cache(read_document)
    reading = provider.read(str(path), parse=parse)
    assert reading
    skill = reading.skill
    repairs = [(message, line) for _, message, line in reading.warnings]
    calls = list(dict.fromkeys(find_calls(skill.body)))
    if not is_skill_file(path.name):  # a command
        return _Findings(skill.name, skill.digest, repairs, [], calls, [])
    document = parse(read_skill_bytes(str(path)))
    warnings, notes = lint(skill, path, document)
    links = list(find_links(document.text, path.name)) if may_link(skill.body) else []
    return _Findings(skill.name, skill.digest, repairs + warnings, notes, calls, links)


def _folder_to_check(given: str) -> Path:
    path = Path(given).expanduser()
    if not os.path.lexists(path):
        raise InputError(f"{given} does not exist; name a {SKILL_FILE} or a folder")
    if path.is_dir() and not is_skill_file(path.name):
        return Path(os.path.realpath(path))
    folder = Path(os.path.realpath(path.parent))
    for owner in (folder, *folder.parents):  # a bundled file stands for its skill
        if os.access(owner, os.R_OK) and any(map(is_skill_file, os.listdir(owner))):
            return owner
    raise InputError(f"{given} belongs to no skill; name a {SKILL_FILE} or a folder")


def _in_order(report: CheckReport) -> CheckReport:
    for notices in report[1:]:
        notices[:] = sorted(set(notices), key=lambda notice: (str(notice.path), notice.line, notice.message))
    return report


def _advise_on_clash(shadowed: Notice, winner: Path, catalog: Catalog) -> Notice:
    for copy, original in ((shadowed.path, winner), (winner, shadowed.path)):
        if catalog.is_export(copy.parent) and copy.parent.name == original.parent.name:
            fix = "make your edits there, then run `skillsearch export` (with --force to replace an edited copy)"
            return Notice(copy, f"this exported copy differs from {original}; {fix}")
    return shadowed


def _missing_skills(calls: dict[Path, list[Call]], names: dict[Path, str], catalog: Catalog) -> Iterator[Notice]:
    """The skills that others invoke, and that neither these folders nor a host has."""
    here = {*(name.rpartition(":")[2] for name in names.values()), *(path.parent.name for path in names)}
    in_hosts = cache(_names_in_hosts)
    for path, own in calls.items():
        for name in dict.fromkeys(call.name for call in own if call.name not in here):
            command = catalog.install_command(path.parent, name)
            if (command or Call(name, is_sure=True) in own) and name not in in_hosts():
                lines = decode_text(read_skill_bytes(str(path))).splitlines()
                naming = ((number, text) for number, text in enumerate(lines, 1) if name in text)
                line = next((number for number, text in naming if name in dict(find_calls(text))), 1)
                fix = f"run: {command}" if command else "add that skill, or correct the name"
                yield Notice(path, f"it invokes {name}, which is not installed; {fix}", line)


def _names_in_hosts() -> set[str]:
    """Those of the skills' folders and of the commands, in every scope."""
    scans = (FolderProvider(scopes=SCOPES, host=host).scan() for host in (None, DEFAULT_HOST))
    places = [location.rsplit(os.sep, 2)[-2:] for scan in scans for location in scan.stat_keys]
    return {folder if is_skill_file(file) else file.removesuffix(".md") for folder, file in places}


def _report_skipped(root: str, real_paths: Callable[[], set[str]], report: CheckReport) -> None:
    """Look in the folders that are not searched, for files that their author may take for skills."""
    reasons = {root: ""}
    for folder, prefix, entries, subfolders in walk_folders(root):
        reason = reasons.pop(folder)
        name = os.path.basename(folder)
        files = [file for file, entry in entries.items() if not (entry.is_symlink() and os.path.isdir(entry))]
        skill_files = [entries[file].path for file in files if is_skill_file(file)]
        for path in skill_files:
            if reason and os.path.realpath(path) not in real_paths():
                report.notes.append(Notice(Path(path), f"not loaded: {reason}"))
        if not reason and not skill_files:
            report.warnings.extend(_misnamed(Path(folder), files))
        holds_packages = not skill_files and discovery.is_dependency_folder(name, files)
        if holds_packages or prefix.count("/") >= discovery.MAX_FOLDER_DEPTH:
            subfolders.clear()
        subfolders[:] = [child for child in subfolders if child != ".git"]
        for child in subfolders:
            skipped = discovery.why_not_searched(child, name, in_root=not prefix, in_skill=bool(skill_files))
            reasons[os.path.join(folder, child)] = reason or skipped


def _misnamed(folder: Path, files: list[str]) -> Iterator[Notice]:
    for name in files:
        if _MISNAMED.fullmatch(name) and folder.name != discovery.SKILLS_FOLDER:
            yield Notice(folder / name, f"not loaded: a skill's file is named {SKILL_FILE}; rename it")
        elif folder.name == discovery.SKILLS_FOLDER and name.endswith(".md") and not _ABOUT_THE_FOLDER.fullmatch(name):
            yield Notice(folder / name, f"not loaded: a skill is a folder; move this to {name[:-3]}/{SKILL_FILE}")
