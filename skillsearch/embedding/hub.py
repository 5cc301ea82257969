"""Model files from the Hugging Face hub, kept in its usual cache.

The hub client's own downloader prints, retries a refused connection for half a minute, and has no limit on a stall
that a caller can set. So this streams through the client's session, which honours its endpoint and offline settings.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import constants

from skillsearch._util.files import file_lock, write_atomically
from skillsearch.errors import EmbedderError
from skillsearch.skill import Progress

CONNECT_LIMIT_S = 5
STALL_LIMIT_S = 15
LEAST_PROGRESS = 1 << 16  # bytes; a trickle of less than this in the stall limit is a stall too


def repository_folder(model: str) -> Path:
    return Path(constants.HF_HUB_CACHE) / "--".join(["models", *model.split("/")])


def cached_snapshot(model: str, marker: str) -> Path | None:
    """The folder of the revision last fetched as the newest, if that fetch asked for the file `marker`."""
    if hub.try_to_load_from_cache(model, marker) is None:
        return None
    return repository_folder(model) / "snapshots" / (repository_folder(model) / "refs" / "main").read_text()


def list_newest(model: str) -> tuple[str, list[str]]:
    """The newest revision and the names of its files."""
    with _explained(model), _get(f"{constants.ENDPOINT}/api/models/{model}") as response:
        listing = json.loads(b"".join(_chunks(response)))
        return listing["sha"], [file["rfilename"] for file in listing["siblings"]]


def mark_newest(model: str, revision: str, marker: str) -> None:
    """Let `cached_snapshot` find this revision, also where the model has no file `marker`."""
    folder = repository_folder(model)
    with suppress(OSError):
        if not (folder / "snapshots" / revision / marker).exists():
            (folder / ".no_exist" / revision).mkdir(parents=True, exist_ok=True)
            (folder / ".no_exist" / revision / marker).touch()
        (folder / "refs").mkdir(exist_ok=True)
        write_atomically(folder / "refs" / "main", [revision.encode()])


def fetch_file(
    model: str, revision: str, name: str, progress: Progress, *, download: bool = True, or_newest: bool = False
) -> Path:
    """The file in the cache, downloaded only if it is absent. An interrupted download resumes.

    Some mirrors hold only the newest revision: a caller that checks the file's digest can accept it with `or_newest`.
    """
    snapshots = repository_folder(model) / "snapshots"
    path = snapshots / revision / name
    with _explained(model):
        if path.is_file():
            return path
        if not download:
            raise EmbedderError(f"{model} is not downloaded. Run: skillsearch index")
        if ".." in path.parts[len(snapshots.parts) :] or not path.is_relative_to(snapshots):
            raise ValueError(f"the file name {name!r} leads out of the model's folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        with file_lock(Path(constants.HF_HUB_CACHE, ".locks", snapshots.parent.name, "skillsearch.lock")):
            if not path.is_file():
                draft = path.with_name(f"{path.name}.incomplete")
                try:
                    _download(hub.hf_hub_url(model, name, revision=revision), draft, progress)
                except FileNotFoundError:
                    if not or_newest:
                        raise
                    _download(hub.hf_hub_url(model, name), draft, progress)
                draft.replace(path)
    return path


def discard_file(path: Path) -> None:
    """Remove a cached file, and the blob that it may link to."""
    path.resolve().unlink(missing_ok=True)
    path.unlink(missing_ok=True)


def _download(url: str, draft: Path, progress: Progress) -> None:
    with draft.open("ab") as file:
        resume = {"Range": f"bytes={file.tell() - 1}-"} if file.tell() else {}  # a byte back: never an empty range
        with _get(url, **resume) as response:
            done = file.truncate(file.tell() - 1 if response.status_code == 206 else 0)
            total = done + int(response.headers.get("Content-Length", 0))
            for chunk in _chunks(response):
                done += file.write(chunk)
                progress("download", done, max(done, total))


@contextmanager
def _get(url: str, **headers: str) -> Iterator[Any]:
    headers["Accept-Encoding"] = "identity"
    if token := hub.get_token():
        headers["Authorization"] = f"Bearer {token}"
    limits = (CONNECT_LIMIT_S, STALL_LIMIT_S, STALL_LIMIT_S, STALL_LIMIT_S)
    with hub.get_session().stream("GET", url, headers=headers, timeout=limits, follow_redirects=True) as response:
        if not response.is_success:
            failure = FileNotFoundError if response.status_code in (403, 404) else ConnectionError
            raise failure(f"the hub answered {response.status_code} {response.reason_phrase}")
        yield response


def _chunks(response: Any) -> Iterator[bytes]:
    since, received = time.monotonic(), 0
    for chunk in response.iter_bytes():
        yield chunk
        received += len(chunk)
        if received >= LEAST_PROGRESS:
            since, received = time.monotonic(), 0
        elif time.monotonic() - since > STALL_LIMIT_S:
            raise TimeoutError("the download stalled")


@contextmanager
def _explained(model: str) -> Iterator[None]:
    try:
        yield
    except EmbedderError:
        raise
    except Exception as error:  # the client's HTTP library, and so its errors, differ between its versions
        raise EmbedderError(
            f"cannot download {model} ({type(error).__name__}: {error}). Check the model's name, the network "
            f"(HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE) and that {constants.HF_HUB_CACHE} can be written, then load again"
        ) from error
