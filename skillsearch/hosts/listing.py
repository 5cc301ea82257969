"""Reads the skills that a host lists in each request, so that its module can plan how to trim that listing."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from skillsearch.errors import SkillFileError
from skillsearch.loading.discovery import settle_clashes
from skillsearch.loading.hosts import SCOPES, Host
from skillsearch.loading.hosts.base import Listing, Setting, Trim
from skillsearch.loading.provider import FolderProvider
from skillsearch.skill import Skill


def plan_trim(
    host: Host, searched: FolderProvider, ours: Mapping[Path, Sequence[Setting]], project: Path | None
) -> Trim:
    """See `Host.plan_trim`. `searched` holds the skills that the hook and the server will search."""
    if not host.trim_path(project):
        return Trim([], [f"{host.name} {host.untrimmed}."])
    everything = FolderProvider(scopes=SCOPES, host=host.name)
    skills = [skill for skill in _usable(everything) if everything.is_seen_by_host(skill)]
    locations = {os.path.realpath(location) for location in searched.scan().stat_keys}
    is_searched = all(os.path.realpath(str(skill.path)) in locations for skill in skills)
    return host.plan_trim(Listing(skills, is_searched, ours, project))


def _usable(folders: FolderProvider) -> list[Skill]:
    """The skills that win their names and are not switched off. It reads the files, so that --print needs no index."""
    skills = {}
    for location in folders.scan().stat_keys:
        with suppress(SkillFileError):
            reading = folders.read(location)
            if reading:
                skills[location] = reading.skill
    winners, _ = settle_clashes((location, skill.name, skill.digest) for location, skill in skills.items())
    return [skills[location] for location in winners if not skills[location].hidden]
