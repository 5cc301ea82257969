"""Getting the default model's published files from the Hugging Face hub, or from its usual cache."""

import hashlib
import io
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm

from skillsearch.embedding.granite.pinned import DIGESTS, MODEL, REVISION
from skillsearch.errors import EmbedderError
from skillsearch.skill import Progress

NEWEST = "main"  # some mirrors hold no other revision, so the digests decide


def download_model(progress: Progress) -> dict[str, Path]:
    """Each published file by its name, checked against its digest. Raises EmbedderError."""
    try:
        return {name: _cached(name) or _download(name, progress) for name in DIGESTS}
    except Exception as error:  # the client's HTTP library, and so its errors, differ between its versions
        raise EmbedderError(
            f"cannot download {MODEL} ({type(error).__name__}: {error}). Check the network (HF_ENDPOINT, "
            f"HF_HUB_OFFLINE) and that {hub.constants.HF_HUB_CACHE} can be written, then run: skillsearch index"
        ) from error


def _cached(name: str) -> Path | None:
    for revision in (REVISION, NEWEST):
        path = hub.try_to_load_from_cache(MODEL, name, revision=revision)
        if isinstance(path, str) and _is_genuine(name, path):
            return Path(path)
    return None


def _download(name: str, progress: Progress) -> Path:
    """Not `snapshot_download`: its threads would keep a process from exiting until they had finished."""

    class Reporter(tqdm):  # type: ignore[type-arg]
        def __init__(self, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO())

        def display(self, *_: Any, **__: Any) -> None:
            progress("download", int(self.n), int(self.total or self.n))

        def update_transfer(self, *_: Any, **__: Any) -> None:
            """Without these two, a Xet download would report a second count, of the bytes on the network."""

        set_transfer_postfix_str = update_transfer

    try:  # one request with no retries, so that a machine without a network is told at once
        hub.get_hf_file_metadata(hub.hf_hub_url(MODEL, name, revision=REVISION))
        revision = REVISION
    except HfHubHTTPError:
        revision = NEWEST
    # Forced, because a file that is in the cache has failed its digest.
    path = hub.hf_hub_download(MODEL, name, revision=revision, force_download=True, tqdm_class=Reporter)
    if not _is_genuine(name, path):
        Path(path).unlink()
        raise ValueError(f"{name} does not have the pinned SHA-256 digest")
    return Path(path)


def _is_genuine(name: str, path: str) -> bool:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == DIGESTS[name]
