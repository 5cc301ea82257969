"""What `skillsearch check` tells an author: which skills do not load, and what to fix in those that do."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from skillsearch._util.paths import project_root
from skillsearch._util.text import near_names
from skillsearch.errors import InputError, SkillFileError
from skillsearch.frontmatter import fields
from skillsearch.frontmatter.document import Frontmatter
from skillsearch.loading import discovery
from skillsearch.loading.calls import Call, find_calls
from skillsearch.loading.examples import skill_examples
from skillsearch.loading.hosts import DEFAULT_HOST, PROJECT_FOLDERS, SCOPES
from skillsearch.loading.io import SKILL_FILE, decode_text, folder_name, is_skill_file, read_skill_bytes, spell_symbols
from skillsearch.loading.links import dead_links_on_disk, may_link
from skillsearch.loading.provider import FolderProvider
from skillsearch.loading.skill_file import read_document
from skillsearch.loading.walk import walk_folders
from skillsearch.render import MAX_DESCRIPTION_CHARS
from skillsearch.skill import Notice, Skill

MAX_CHARS = {"name": 64, "description": MAX_DESCRIPTION_CHARS, "compatibility": 500}  # in the open standard
MIN_TYPO_SIMILARITY = 85  # out of 100
MIN_SPECIFIC_WORDS = 2  # in a description, beyond the skill's name and `_VAGUE_WORDS`

_VAGUE_WORDS = frozenset(Path(__file__).with_name("vague_words.txt").read_text("utf-8").split())
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,3}|[^\W_]+")  # Thai, Chinese and Japanese have no spaces
# What `skillsearch new` and other generators write for the author to replace.
_TEMPLATE_DESCRIPTION = re.compile(
    r"\[?(?:TODO|TBD|FIXME)(?:[:\]]| +[-\u2013\u2014] |\.?$)|Replace with description|Say what \S+ does, and when"
    r"|(?i:(?:an? )?(?:\w+ )?(?:description of|describe) what (?:this|the|your) skill does)"
)
_TEMPLATE_LINES = ("Give the first step, and how to tell that it worked.", "Show one request, and a good result.")
# With a subject, as in "only when the user asks for a chart", the words say what the skill is for.
_ONLY_WHEN_ASKED = r"""(?ix)
    (?: (?:^|[.;:(]\ ?|\b(?:use|run|invoke|trigger|activate|load)\w{0,2}\ (?:(?:this|it|skill)\ ){0,2}) only\ \b
        (?:(?:use|run|invoke|trigger|activate|load)\w{0,2}\ (?:(?:this|it|skill)\ ){0,2})?
        (?:when|if)\ (?:i\ |the\ user\ |users?\ )? (?:(?:explicit|direct|manual|specifical)ly\ )?
        (?:ask|request|invoke|name|call)(?:s|e?d)?
        (?:\ (?:explicitly|for|to|with|via|use|it|this|skill|by\ the\ user)\b)*
      | \b(?:never|do\ not|don't)\ (?:auto-?(?:trigger|invoke|load)|(?:trigger|invoke|load|activate)\ automatically)
      | \b(?:manual|explicit)\ invocation\ only )
    (?: \ by\ name | [.;)] | $ | \ `?[/$] )"""
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NOT_TEXT = re.compile(r"[-+]?\d+(?:\.\d+)?|\d{4}-\d\d-\d\d|true|false|yes|no|on|off|null|~", re.IGNORECASE)
_MISPLACED_FLAG = re.compile(rf"(?im)^[^\S\n]++{fields.HIDING_FLAG.replace('-', '[-_]')}:\s*true")
_MISNAMED = re.compile(r"\s*skills?\s*(?:\.(?:md|mdx|markdown|txt))*\s*", re.IGNORECASE)
_ABOUT_THE_FOLDER = re.compile(r"[A-Z_-]{4,}\b.*|(?i:readme|index).*")  # LICENSE.md, CLAUDE.md, readme.de.md

_Fault = tuple[str, str]  # a top-level key ("" for the whole file), and what is wrong with its fix


class CheckReport(NamedTuple):
    skills: list[Path]  # the files that load
    problems: list[Notice]  # the files that do not
    warnings: list[Notice]  # repaired, shadowed, unfinished, or outside the standard
    notes: list[Notice]  # what may well be intended: a template that is skipped, a field of the author's own


class Catalog:
    """What the package manager knows about a skill's folder. By default, nothing."""

    def is_export(self, folder: Path) -> bool:
        """Whether `skillsearch export` wrote it, which changes the advice on a name clash."""
        return False

    def install_command(self, folder: Path, name: str) -> str | None:
        """What installs the skill of this `name` from the source that the folder came from, if that has one."""
        return None


def check_skills(provider: FolderProvider, catalog: Catalog | None = None) -> CheckReport:
    """Check every skill that `provider` finds, and look for the ones that it skips."""
    catalog = catalog or Catalog()
    scan = provider.scan()
    project = project_root()
    report = CheckReport([], [*scan.problems], [*scan.warnings], [])
    entries = []
    calls = {}
    notes_by_digest: dict[str, list[Notice]] = {}  # a skill's copies for other hosts share one note
    for location in scan.stat_keys:
        path = Path(location)
        try:
            reading = provider.read(location)
            assert reading
            skill, _, repairs = reading
            warnings, notes = _lint(skill, path, project) if is_skill_file(path.name) else ([], [])
        except SkillFileError as error:
            report.problems.append(Notice(path, str(error), error.line))
            continue
        report.warnings.extend([*repairs, *warnings])
        notes_by_digest.setdefault(skill.digest, notes)
        calls[path] = list(find_calls(skill.body))
        entries.append((location, skill.name, skill.digest))
    report.notes.extend(note for notes in notes_by_digest.values() for note in notes)
    winners, shadowed = discovery.settle_clashes(entries)
    report.skills.extend(map(Path, winners))
    names = {Path(location): name for location, name, _ in entries}
    winner_of = {names[winner]: winner for winner in report.skills}
    report.warnings.extend(_advise_on_clash(notice, winner_of[names[notice.path]], catalog) for notice in shadowed)
    report.warnings.extend(_missing_skills({path: calls[path] for path in report.skills}, names, catalog))
    found = {os.path.realpath(path) for path in (*scan.stat_keys, *(str(problem.path) for problem in scan.problems))}
    for root in provider.watch_paths():
        _report_skipped(os.path.realpath(root), found, report)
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


def name_fault(name: str) -> str | None:
    """Why the standard refuses this name and what it would take, or None if the name is fine."""
    words = re.findall(r"[^\W_]+", spell_symbols(unicodedata.normalize("NFC", name).lower()))
    proper = "-".join(words)[: MAX_CHARS["name"]].rstrip("-")
    if proper and proper == name:
        return None
    rule = f"a name is 1 to {MAX_CHARS['name']} lowercase letters, digits and single inner hyphens"
    return f"{rule}, and {name!r} is not; use '{proper or 'my-skill'}'"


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
                line = next((number for number, text in enumerate(lines, 1) if name in dict(find_calls(text))), 1)
                fix = f"run: {command}" if command else "add that skill, or correct the name"
                yield Notice(path, f"it invokes {name}, which is not installed; {fix}", line)


def _names_in_hosts() -> set[str]:
    """Those of the skills' folders and of the commands, in every scope."""
    scans = (FolderProvider(scopes=SCOPES, host=host).scan() for host in (None, DEFAULT_HOST))
    paths = [Path(location) for scan in scans for location in scan.stat_keys]
    return {path.parent.name if is_skill_file(path.name) else path.stem for path in paths}


def _lint(skill: Skill, path: Path, project: Path) -> tuple[list[Notice], list[Notice]]:
    """One skill's warnings and notes."""
    document = cache(lambda: read_document(read_skill_bytes(str(path))))  # most skills never need it
    faults = [*_standard_faults(skill, path, document), *_key_faults(skill, document), *_unfinished(skill)]
    faults += _example_faults(skill)
    if not skill.hidden and re.search(_ONLY_WHEN_ASKED, skill.description):
        advice = f"words do not keep it from being offered, so add '{fields.HIDING_FLAG}: true'"
        faults.append(("description", f"the description says to use it only when asked; {advice}"))
    warnings = [Notice(path, message, document().line_of(key)) for key, message in faults]
    if may_link(skill.body):
        for link in dead_links_on_disk(path, project):
            message = f"it links to {link.target}, which does not exist; add the file or correct the link"
            warnings.append(Notice(path.parent / link.file, message, link.line))
    unknown = [key for key in skill.frontmatter if fields.canonical(key) not in fields.KNOWN_FIELDS]
    explained = {key for key, _ in faults}
    own = [key for key in unknown if key not in explained]
    if not own:
        return warnings, []
    message = f"the standard has no field {', '.join(own)}; strict validators want your own fields under metadata"
    return warnings, [Notice(path, message, document().line_of(own[0]))]


def _standard_faults(skill: Skill, path: Path, document: Callable[[], Frontmatter]) -> Iterator[_Fault]:
    values = fields.canonical_fields(skill.frontmatter)
    if path.name != SKILL_FILE:
        yield "", f"other tools look for {SKILL_FILE} in capitals; rename the file"
    name = values.get("name")
    if isinstance(name, str) and name.strip():
        name = unicodedata.normalize("NFC", name.strip())
        folder = folder_name(path)
        if fault := name_fault(name):
            yield "name", fault
        if name != folder:
            yield "name", f"the name {name!r} differs from its folder, {folder!r}; rename one of them"
        if _NOT_TEXT.fullmatch(name) and document().typed("name").startswith(name):
            yield "name", f"other tools do not read {name} as text; put it in quotes"
    for key in ("description", "compatibility"):
        size = len(values[key].strip()) if isinstance(values.get(key), str) else 0
        if size > MAX_CHARS[key]:
            yield key, f"the {key} has {size:,} characters and the standard allows {MAX_CHARS[key]:,}; shorten it"
    if " #" in f" {skill.description}" and document().typed("description").startswith(skill.description):
        yield "description", "other tools cut the description at ' #', as a comment; put it in quotes"
    if _CONTROL.search(skill.description):
        yield "description", "the description holds control characters; remove them, or write a backslash as \\\\"
    for key, kind, form in (("compatibility", str, "one text"), ("metadata", dict, "indented 'key: value' lines")):
        if values.get(key) and not isinstance(values[key], kind):
            yield key, f"the standard wants {key} as {form}; rewrite it so"


def _key_faults(skill: Skill, document: Callable[[], Frontmatter]) -> Iterator[_Fault]:
    """Advice never names a field that grants something: the author may have meant its opposite."""
    for key, value in skill.frontmatter.items():
        is_flag = fields.canonical(key) in (fields.HIDING_FLAG, "user-invocable")
        if is_flag and str(value).lower() not in fields.TRUE_WORDS + fields.FALSE_WORDS:
            yield key, f"{key} is {value!r}; write true or false"
        elif "invocation" in str(value) and not skill.hidden and _MISPLACED_FLAG.search("\n " + document().typed(key)):
            yield key, f"{fields.HIDING_FLAG} is indented under '{key}', where it hides nothing; move it to the margin"
        meant = _nearest_field(fields.canonical(key))
        if meant == fields.canonical(key):
            if key != key.lower():
                fix = "field names are lowercase" if meant in fields.GRANTING_FIELDS else f"write '{key.lower()}'"
                yield key, f"other tools do not know '{key}'; {fix}"
        elif meant:
            fix = "check its spelling" if meant in fields.GRANTING_FIELDS else f"did you mean '{meant}'?"
            yield key, f"'{key}' is no known field and has no effect; {fix}"
        elif " " in key:
            yield key, f"'{key}:' is read as a field; if it continues the line above, quote that value as a whole"


@lru_cache
def _nearest_field(key: str) -> str | None:
    if key in fields.KNOWN_FIELDS:
        return key
    # A different start, as in `enable-` for `disable-`, is another meaning and not a typo.
    alike = sorted(field for field in fields.KNOWN_FIELDS if field[:1] == key[:1] and abs(len(field) - len(key)) <= 2)
    return next(iter(near_names(key, alike, 1, MIN_TYPO_SIMILARITY)), None) if alike else None


def _example_faults(skill: Skill) -> Iterator[_Fault]:
    values = fields.canonical_fields(skill.frontmatter)
    for key, place in (("examples", values), ("metadata", fields.canonical_fields(values.get("metadata")))):
        if "examples" in place and not skill_examples({"examples": place["examples"]}):
            yield key, "its examples hold no request; write one on each line, below 'examples: |'"


def _unfinished(skill: Skill) -> Iterator[_Fault]:
    advice = "say what the skill does and when to use it, in the words of a request"
    if _TEMPLATE_DESCRIPTION.match(skill.description):
        yield "description", f"the description is still the template's; {advice}"
    elif fields.canonical_fields(skill.frontmatter).get("description") and not skill.hidden:
        common = _VAGUE_WORDS.union(_WORD.findall(skill.name.lower()))
        words = set(_WORD.findall(f"{skill.description} {skill.when_to_use}".lower()))
        specific = sum(common.isdisjoint((word, word.removesuffix("s"), word.removesuffix("es"))) for word in words)
        if specific < MIN_SPECIFIC_WORDS:
            yield "description", f"the description is too thin to route on; {advice}"
    if any(line in skill.body for line in _TEMPLATE_LINES):
        yield "", "the instructions are still the template's; replace them with the skill's own steps"


def _report_skipped(root: str, found: set[str], report: CheckReport) -> None:
    """Look in the folders that are not searched, for files that their author may take for skills."""
    reasons = {root: ""}
    for folder, prefix, entries, subfolders in walk_folders(root):
        reason = reasons.pop(folder)
        name = os.path.basename(folder)
        files = [file for file, entry in entries.items() if not (entry.is_symlink() and os.path.isdir(entry))]
        skill_files = [entries[file].path for file in files if is_skill_file(file)]
        for path in skill_files:
            if reason and os.path.realpath(path) not in found:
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
