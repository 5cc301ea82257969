"""Reads example requests: those in a skill's frontmatter, and the files that a team or a user keeps."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from skillsearch._util.paths import StrPath, project_root
from skillsearch.errors import InputError
from skillsearch.frontmatter.fields import canonical_fields
from skillsearch.loading.hosts import DEFAULT_HOST, HOSTS, in_home
from skillsearch.loading.io import describe_error
from skillsearch.loading.labelled import Case, read_cases

EXAMPLES_FILE = "skillsearch.examples.jsonl"


def examples_file(scope: str, cwd: StrPath | None = None) -> Path:
    """The file of the "project" or of the "user". It lies beside the lock file."""
    folder = in_home(HOSTS[DEFAULT_HOST].user).parent if scope == "user" else project_root(cwd)
    return folder / EXAMPLES_FILE


def skill_examples(frontmatter: Mapping[str, Any]) -> list[str]:
    """The requests in `examples` and `metadata.examples`. Each is a list of texts, or text with one on each line."""
    fields = canonical_fields(frontmatter)
    lines = []
    for value in (fields.get("examples"), canonical_fields(fields.get("metadata")).get("examples")):
        if isinstance(value, str):
            lines += [line.strip().removeprefix("- ") for line in value.splitlines()]
        elif isinstance(value, list | tuple):
            lines += map(_as_request, value)
    return list(dict.fromkeys(filter(None, (" ".join(line.split()) for line in lines))))


def read_examples(path: Path) -> Iterator[Case | InputError]:
    """As `read_cases`, but a file that is missing has no rows, and one that cannot be read is a fault."""
    try:
        for case in read_cases(path):
            if isinstance(case, Case) and case.history:
                yield InputError(f'{case.place}: an example stands by itself, so it cannot have a "history"')
            else:
                yield case
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        yield InputError(f"{path}: {describe_error(error)}")


def _as_request(item: object) -> str:
    """YAML takes `- fix: the build` for a map. A map of several keys, such as input and output, is no request."""
    if isinstance(item, Mapping) and len(item) == 1:
        ((key, value),) = item.items()
        return f"{key}: {value}" if isinstance(value, str) else ""
    return item if isinstance(item, str) else ""
