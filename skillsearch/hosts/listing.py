"""Reads the skills that a host lists in each request, so that its module can plan how to trim that listing."""

from contextlib import suppress

from skillsearch.errors import SkillFileError
from skillsearch.loading.discovery import settle_clashes
from skillsearch.loading.hosts import HOSTS, SCOPES
from skillsearch.loading.hosts.base import AddedSettings, Listing, Trim
from skillsearch.loading.provider import FolderProvider
from skillsearch.skill import Skill
from skillsearch.state.usage import UsageLog, count_loads


def plan_trim(host: str, searched: FolderProvider, ours: AddedSettings, for_project: bool) -> Trim:
    """See `Host.plan_trim`. `searched` holds the skills that the hook and the server will search."""
    if not HOSTS[host].trim_path(None):
        return Trim(0, 0, {}, [f"{host} has no setting that shortens its listing of skills, so that stays as it is."])
    everything = FolderProvider(scopes=SCOPES, host=host)
    skills = [skill for skill in _usable(everything) if everything.is_seen_by_host(skill)]
    locations = searched.scan().stat_keys
    searchable = [skill for skill in skills if str(skill.path) in locations]
    return HOSTS[host].plan_trim(Listing(skills, searchable, lambda: count_loads(UsageLog()), ours, for_project))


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
