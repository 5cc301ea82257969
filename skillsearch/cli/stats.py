"""`skillsearch stats`."""

import argparse
import textwrap

from skillsearch.cli.options import PROJECT, Run, add_json_option, add_service_options, open_service
from skillsearch.cli.output import say, say_json, say_text
from skillsearch.state.usage import UsageLog


def stats_command(parser: argparse.ArgumentParser) -> Run:
    add_service_options(parser, PROJECT)
    add_json_option(parser)
    return _stats


def _stats(options: argparse.Namespace) -> int:
    with open_service(options, embedder=None) as service:
        stats = UsageLog().stats(service.visible)
    if options.json:
        say_json(stats)
        return 0
    say(f"Turns routed in this project: {stats['turns']:,}")
    if stats["skills"]:
        say_text("\noffered  loaded  load rate  success rate  skill")
    for skill in stats["skills"]:
        load, success = ("-" if rate is None else f"{rate:.0%}" for rate in (skill["load_rate"], skill["success_rate"]))
        say(f"{skill['offered']:>7,}  {skill['loaded']:>6,}  {load:>9}  {success:>12}  {skill['name']}")
    if never := stats["never_used"]:
        say_text(f"\nNever used ({len(never):,}):")
        say_text(textwrap.fill(", ".join(never), 100, break_on_hyphens=False, break_long_words=False))
    return 0
