"""The project's folder, and the two that skillsearch owns: the cache, which can be rebuilt, and the state."""

import os
from pathlib import Path

StrPath = str | os.PathLike[str]


def cache_folder(chosen: StrPath | None = None) -> Path:
    return _own_folder(chosen or os.environ.get("SKILLSEARCH_CACHE_DIR"), "user_cache_dir")


def state_folder(chosen: StrPath | None = None) -> Path:
    return _own_folder(chosen or os.environ.get("SKILLSEARCH_STATE_DIR"), "user_data_dir")


def project_root(cwd: StrPath | None = None) -> Path:
    """The repository that holds `cwd`, or outside one `cwd` itself."""
    return project_levels(cwd)[-1]


def project_levels(cwd: StrPath | None = None) -> list[Path]:
    """`cwd` and each folder above it, up to the project's root."""
    start = Path(os.path.realpath(cwd or os.curdir))
    levels = [start, *start.parents]
    for height, level in enumerate(levels):
        if os.path.lexists(level / ".git"):
            return levels[: height + 1]
    return [start]


def make_private(folder: Path) -> Path:
    """Create `folder` and any missing parents, open to this user alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def _own_folder(chosen: StrPath | None, default: str) -> Path:
    if not chosen:
        from platformdirs import PlatformDirs  # takes milliseconds, and a deployed program names its folders

        chosen = str(getattr(PlatformDirs("skillsearch"), default))
    return Path(chosen).expanduser().absolute()
