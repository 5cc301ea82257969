"""Which of a source's skills are meant: the published ones, one build of each, and the siblings that they need."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from skillsearch.catalog.skill_files import Files, contents_of
from skillsearch.catalog.sources.mirror import SourceListing, SourceSkill, distinct
from skillsearch.catalog.validation import folder_for
from skillsearch.errors import InputError
from skillsearch.loading.calls import find_calls
from skillsearch.loading.discovery import SKILLS_FOLDER
from skillsearch.loading.hosts import DEFAULT_HOST, HOSTS, PROJECT_FOLDERS
from skillsearch.loading.io import decode_text, is_skill_file
from skillsearch.loading.links import dead_links

FIXTURE_FOLDERS = frozenset({"fixtures", "__fixtures__", "test-fixtures", "test_fixtures", "testdata", "test-data"})
TEST_FOLDERS = frozenset({"test", "tests", "__tests__", "e2e", "evals"})  # or a category, if it lies in `skills`
# A build for a host lies under such a folder, with or without a dot.
_HOST_FOLDERS = {*HOSTS, *(folder.partition("/")[0].lstrip(".") for folder in PROJECT_FOLDERS)}
_OUR_BUILDS = {DEFAULT_HOST, HOSTS[DEFAULT_HOST].project.partition("/")[0].lstrip(".")}


def is_published(skill: SourceSkill, top: str) -> bool:
    """Whether it is neither internal nor a test's fixture. The folders of `top` were asked for, so do not count."""
    folders = skill.path.lower().split("/")[:-1]
    for depth in range(len(PurePosixPath(top).parts), len(folders)):
        is_category = depth > 0 and folders[depth - 1] == SKILLS_FOLDER
        if folders[depth] in FIXTURE_FOLDERS or (folders[depth] in TEST_FOLDERS and not is_category):
            return False
    return not skill.internal


def one_build_each(
    skills: Sequence[SourceSkill], target: str, is_locked: Callable[[SourceSkill], bool]
) -> list[SourceSkill]:
    """Copies count once. Of a skill with builds for several hosts, it is the locked one or else the one for `target`.

    `target` is the folder that holds the skills folder, such as `.claude`.
    """
    by_name = defaultdict(list)
    for skill in skills:
        by_name[folder_for(skill.name)].append(skill)
    chosen = []
    for builds in by_name.values():
        ours = [build for build in builds if target.lstrip(".") in _hosts_of(build)]
        ours = ours or [build for build in builds if _OUR_BUILDS & _hosts_of(build)]
        if ours and any(_hosts_of(build) for build in builds if build not in ours):
            builds = list(filter(is_locked, builds)) or ours
        chosen += distinct(builds)
    return chosen


def needed_siblings(
    files: Files, path: str, listing: SourceListing, in_source: Callable[[str], bool]
) -> Iterator[list[SourceSkill]]:
    """For each skill that the one at `path` invokes or links to, those of the source that may be meant.

    `in_source` says whether a path leads anywhere from that skill's folder.
    """
    skill_file = next(filter(is_skill_file, files), None)
    with suppress(InputError):
        calls = find_calls(decode_text(files[skill_file].data)) if skill_file else ()
        for name in dict.fromkeys(call.name for call in calls):
            named = listing.named(name)
            if named and path not in (skill.path for skill in named):
                yield [skill for skill in named if _folder_of(skill.path) == _folder_of(path)] or named
    for link in dead_links(contents_of(files), in_source=in_source):
        target = posixpath.normpath(posixpath.join(path, link.path))
        while target and not f"{path}/".startswith(f"{target}/") and link.path.startswith("../"):
            if target in listing.by_path:
                yield [listing.by_path[target]]
                break
            target = _folder_of(target)


def _hosts_of(skill: SourceSkill) -> set[str]:
    return _HOST_FOLDERS.intersection(name.lstrip(".") for name in skill.path.lower().split("/")[:-1])


def _folder_of(path: str) -> str:
    return path.rpartition("/")[0]
