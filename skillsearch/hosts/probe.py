"""Starts an entry's hook or server as a host would, on one made-up skill, so that nothing of the user's changes."""

import json
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from skillsearch.errors import SkillSearchError
from skillsearch.hosts.prompt_hook import HOOK_TOOL
from skillsearch.loading.hosts.base import SEARCH_TOOL

TIMEOUT_S = 30
SKILL = "probe-the-hook"
PROMPT = f"use {SKILL}"
HANDSHAKE = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "doctor", "version": "1"}}


class ProbeError(SkillSearchError):
    """The program gave no answer, or a wrong one."""


def probe_hook(words: Sequence[str], event_name: str) -> None:
    """Raise `ProbeError` unless this command offers the skill."""
    with _started([*words, "--min-score=0"], {}) as (process, folder):
        output, _ = process.communicate(json.dumps(_event(event_name, folder)))
        if SKILL not in output:
            raise ProbeError("it offered nothing")


def probe_server(
    words: Sequence[str], variables: Mapping[str, str], event_name: str, hook_input: Mapping[str, Any] | None = None
) -> None:
    """Raise `ProbeError` unless this server finds the skill, or offers it to a tool hook with this input."""
    with _started(words, variables) as (process, folder):
        call: dict[str, Any] = {"name": SEARCH_TOOL, "arguments": {"query": SKILL}}
        if hook_input is not None:
            event = _event(event_name, folder)
            arguments = {key: _filled(value, event) for key, value in hook_input.items()}
            call = {"name": HOOK_TOOL, "arguments": arguments | {"min_score": 0}}
        _send(process, id=1, method="initialize", params=HANDSHAKE)
        _receive(process)
        _send(process, method="notifications/initialized")
        _send(process, id=2, method="tools/call", params=call)
        result = _receive(process).get("result", {})
        if result.get("isError") or not result:
            raise ProbeError(f"it has no tool {call['name']} that works")
        if SKILL not in str(result):
            raise ProbeError("it offered nothing")


@contextmanager
def _started(words: Sequence[str], variables: Mapping[str, str]) -> Iterator[tuple["subprocess.Popen[str]", str]]:
    """The process, and the folder that is its project, cache and state. A failure gains its last words on stderr."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, tempfile.TemporaryFile() as stderr:
        skill = Path(folder, "skills", SKILL, "SKILL.md")
        skill.parent.mkdir(parents=True)
        skill.write_text(f"---\nname: {SKILL}\ndescription: Shows that it works.\n---\nNothing to do.\n", "utf-8")
        own = {"SKILLSEARCH_CACHE_DIR": f"{folder}/cache", "SKILLSEARCH_STATE_DIR": f"{folder}/state"}
        try:
            process = subprocess.Popen(
                [*words, "--keyword", "--store=local", f"--root={skill.parents[1]}"],
                cwd=folder,
                env={**os.environ, **variables, **own},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                encoding="utf-8",
                errors="replace",
            )
        except (OSError, ValueError) as error:
            raise ProbeError(str(error)) from error
        timer = threading.Timer(TIMEOUT_S, process.kill)
        timer.start()
        try:
            yield process, folder
        except ProbeError as error:
            stderr.seek(0)
            said = stderr.read().decode(errors="replace").strip().rpartition("\n")[2].removeprefix("skillsearch: ")
            raise ProbeError(said or str(error)) from None
        finally:
            timer.cancel()
            with suppress(OSError), process:  # closing the pipes fails if it has died
                process.kill()


def _event(name: str, folder: str) -> dict[str, str]:
    return {"hook_event_name": name, "prompt": PROMPT, "session_id": "doctor", "cwd": folder}


def _filled(value: object, event: Mapping[str, str]) -> object:
    return re.sub(r"\$\{(\w+)\}", lambda match: event.get(match[1], ""), value) if isinstance(value, str) else value


def _send(process: "subprocess.Popen[str]", **message: object) -> None:
    """By hand, since this Python may be the one that lacks the MCP SDK."""
    with suppress(OSError):  # it has died, which `_receive` reports
        print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)


def _receive(process: "subprocess.Popen[str]") -> dict[str, Any]:
    for line in process.stdout or ():
        with suppress(ValueError):
            message = json.loads(line)
            if isinstance(message, dict) and "id" in message:
                return message
    raise ProbeError(f"it ended, or said nothing for {TIMEOUT_S} seconds")
