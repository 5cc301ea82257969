"""`stats`: how often the skills are offered, loaded and successful."""

import textwrap
from collections import Counter
from functools import partial
from pathlib import Path

from skillsearch._util.paths import project_root
from skillsearch.cli.options import CommandParser, ServiceOptions, open_service
from skillsearch.cli.output import CommandResult, say, say_text
from skillsearch.hosts.sessions import read_turns, session_files
from skillsearch.loading.hosts import HOSTS, PROJECT_FOLDERS
from skillsearch.loading.io import is_skill_file
from skillsearch.skill import Skill
from skillsearch.state.usage import SkillUsage, UsageLog, UsageStats


class Report(UsageStats):
    host_counts: dict[str, int]  # by the hosts' own records, which overlap with the log
    loaded_without_offer: dict[str, int]


def stats_command(parser: CommandParser) -> CommandResult:
    parser.add_service_options()
    parser.add_json_option()
    args = parser.parse()
    options = ServiceOptions.from_args(args)
    # The project that holds a named root. If nothing was logged there, the working folder's.
    for project in [*map(_project_of, args.roots or ()), None]:
        log = UsageLog(project)
        stats = log.stats()
        if stats["turns"] or stats["skills"]:
            break
    skills = _skills_in_all_hosts(options)
    in_hosts = _count_in_hosts(skills, project)
    loaded = {skill["name"] for skill in stats["skills"] if skill["loaded"]} | in_hosts.keys()
    unoffered = Counter({skill["name"]: _loads_without_offer(skill) for skill in stats["skills"]})
    report: Report = {
        **stats,
        "never_used": _never_used(skills, loaded, loaded | log.loaded_anywhere()),
        "host_counts": dict(in_hosts.most_common()),
        "loaded_without_offer": dict((+unoffered).most_common()),
    }
    return CommandResult(report, partial(_show, report))


def _project_of(root: str) -> Path:
    folder = Path(root).expanduser().absolute()
    return folder.parents[1] if f"{folder.parent.name}/{folder.name}" in PROJECT_FOLDERS else folder


def _skills_in_all_hosts(options: ServiceOptions) -> list[Skill]:
    """A skill is there once for each host that sees it, under that host's name for it."""
    hosts = [options.for_host]
    if not options.for_host and not options.roots:  # their own settings give them plugins and commands
        hosts += [name for name, host in HOSTS.items() if host.settings.folder]
    skills: list[Skill] = []
    for host in hosts:
        with open_service(options._replace(for_host=host), embedder=None) as service:
            skills += service.visible.values()
    return skills


def _count_in_hosts(skills: list[Skill], project: Path | None) -> Counter[str]:
    """The uses of `skills` by each host's own counts, or if it keeps none, in this project's sessions."""
    counts = Counter[str]()
    for host in HOSTS.values():
        own = host.count_uses()
        if not own:
            turns = read_turns(session_files([host]), project_root(project))
            own = Counter(name for turn in turns for name in turn.uses)
        counts += own
    known = {name for skill in skills for name in _names(skill)}
    of_skills = Counter[str]()
    for name, count in counts.items():
        plain = name if name in known else name.rpartition(":")[2]  # a host may add a namespace of its own
        if plain in known:
            of_skills[plain] += count
    return of_skills


def _loads_without_offer(skill: SkillUsage) -> int:
    return skill["loaded"] - round(skill["offered"] * (skill["load_rate"] or 0))


def _never_used(skills: list[Skill], loaded_here: set[str], loaded_anywhere: set[str]) -> list[str]:
    """A use of a copy counts, and so does a use of the user's own skill in another project."""
    used = set()
    for skill in skills:
        if _names(skill) & (loaded_here if skill.scope == "project" else loaded_anywhere):
            used.add(skill.digest)
    first_names = {skill.path: skill.name for skill in reversed(skills) if skill.digest not in used}
    return sorted(set(first_names.values()))


def _names(skill: Skill) -> set[str]:
    """A host may know a skill by its folder."""
    return {skill.name, skill.path.parent.name} if skill.path and is_skill_file(skill.path.name) else {skill.name}


def _show(report: Report) -> None:
    say(f"Turns routed in this project: {report['turns']:,}")
    if report["skills"]:
        say_text("\noffered  loaded  load rate  success rate  skill")
    for skill in report["skills"]:
        load, success = ("-" if rate is None else f"{rate:.0%}" for rate in (skill["load_rate"], skill["success_rate"]))
        say(f"{skill['offered']:>7,}  {skill['loaded']:>6,}  {load:>9}  {success:>12}  {skill['name']}")
    _show_list("Loaded without being offered", _with_counts(report["loaded_without_offer"]))
    _show_list("Used, by the hosts' own records", _with_counts(report["host_counts"]))
    _show_list("Never used", report["never_used"])


def _with_counts(counts: dict[str, int]) -> list[str]:
    return [f"{name} ({count:,})" for name, count in counts.items()]


def _show_list(heading: str, items: list[str]) -> None:
    if items:
        say_text(f"\n{heading} ({len(items):,}):")
        say_text(textwrap.fill(", ".join(items), 100, break_on_hyphens=False, break_long_words=False))
