"""`stats`: how often the skills are offered, loaded and successful."""

import textwrap
from functools import partial
from pathlib import Path

from skillsearch.cli.options import PROJECT, CommandParser, ServiceOptions, open_service
from skillsearch.cli.output import CommandResult, say, say_text
from skillsearch.loading.hosts import PROJECT_FOLDERS
from skillsearch.state.usage import UsageLog, UsageStats


def stats_command(parser: CommandParser) -> CommandResult:
    parser.add_service_options(PROJECT)
    parser.add_json_option()
    args = parser.parse()
    with open_service(ServiceOptions.from_args(args), embedder=None) as service:
        skills = service.visible
        # The project that holds a named root. If nothing was logged there, the working folder's.
        for project in [*map(_project_of, args.roots or ()), None]:
            stats = UsageLog(project).stats(skills)
            if stats["turns"] or stats["skills"]:
                break
        # A host may know a skill by its folder's name, which is then the name in the log.
        loaded = {skill["name"] for skill in stats["skills"] if skill["loaded"]} - skills.keys()
        folders = {name: path.parent.name for name in stats["never_used"] if (path := skills[name].path)}
        stats["never_used"] = [name for name in stats["never_used"] if folders.get(name) not in loaded]
    return CommandResult(stats, partial(_show, stats))


def _project_of(root: str) -> Path:
    folder = Path(root).expanduser().absolute()
    return folder.parents[1] if f"{folder.parent.name}/{folder.name}" in PROJECT_FOLDERS else folder


def _show(stats: UsageStats) -> None:
    say(f"Turns routed in this project: {stats['turns']:,}")
    if stats["skills"]:
        say_text("\noffered  loaded  load rate  success rate  skill")
    for skill in stats["skills"]:
        load, success = ("-" if rate is None else f"{rate:.0%}" for rate in (skill["load_rate"], skill["success_rate"]))
        say(f"{skill['offered']:>7,}  {skill['loaded']:>6,}  {load:>9}  {success:>12}  {skill['name']}")
    never = stats["never_used"]
    if never:
        say_text(f"\nNever used ({len(never):,}):")
        say_text(textwrap.fill(", ".join(never), 100, break_on_hyphens=False, break_long_words=False))
