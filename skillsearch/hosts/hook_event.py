"""What a host sends to the prompt hook."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from skillsearch._util.paths import project_levels
from skillsearch.errors import InputError
from skillsearch.hosts.transcript import split_command
from skillsearch.loading.hosts import ANY_HOST, DEFAULT_HOST, HOSTS, Host
from skillsearch.ranking.wrappers import HOST_NOTICES

HOSTS_OWN_SOURCES = ("system", "loop_wakeup", "schedule_wakeup", "poll_event")  # nobody asked for such a turn

_NO_EVENT = 'the hook reads JSON from stdin, such as {"prompt": "review this", "cwd": "."}'


class HookEvent(NamedTuple):
    host: Host
    project: str | None  # where to look for the project's skills
    command: str  # the slash command that opens the prompt, if any
    prompt: str  # without that command. Empty when it calls for no search
    session: str | None
    transcript: str | None
    compacted: bool  # the host has just compacted or cleared the conversation
    follows_turn: bool  # the turn before it is over
    fields: Mapping[str, Any]  # as the host sent them


def parse_fields(data: bytes) -> dict[str, Any]:
    """The JSON object that the hook got as a command. Raises `InputError` if it is none."""
    try:
        fields = json.loads(data.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(_NO_EVENT) from error
    if not isinstance(fields, dict):
        raise InputError(_NO_EVENT)
    return fields


def read_event(fields: Mapping[str, Any], host_name: str | None = None) -> HookEvent:
    """`host_name` is the host that the hook was set up for. Raises `InputError` if a prompt's event has no prompt."""
    host = _sender(fields, host_name)
    event = host.standard_event(fields)
    texts = {key: value for key, value in event.items() if value and isinstance(value, str)}
    name = texts.get("hook_event_name", host.prompt_event)
    typed = event.get("prompt") if name == host.prompt_event else ""
    if not isinstance(typed, str):
        raise InputError(_NO_EVENT)
    command, prompt = split_command(typed)
    if texts.get("source") in HOSTS_OWN_SOURCES or prompt.startswith(HOST_NOTICES):
        prompt = ""
    is_restart = name == "SessionStart" and texts.get("source") in ("compact", "clear")
    return HookEvent(
        host,
        project=host.project_folder(texts.get("cwd")),
        command=command,
        prompt=prompt,
        session=ascii(texts["session_id"])[1:-1] if "session_id" in texts else None,
        transcript=texts.get("transcript_path"),
        compacted=name == host.compact_event or is_restart,
        follows_turn=name in (host.prompt_event, "SessionEnd"),
        fields=fields,
    )


def _sender(fields: Mapping[str, Any], named: str | None) -> Host:
    """With no name and no sign of any, it is the default host, unless another has a skills folder."""
    signs = [host for host in HOSTS.values() if host.has_sent(fields)]
    if named:
        return next((host for host in signs if host.runs_others_hooks), HOSTS[named])
    signs += [host for host in HOSTS.values() if host.is_running()]
    if signs:
        return signs[0]
    scopes = ("project", "user")
    cwd = fields.get("cwd")
    levels = project_levels(cwd if isinstance(cwd, str) else None)
    others = ANY_HOST.folders(scopes, levels).keys() - HOSTS[DEFAULT_HOST].folders(scopes, levels).keys()
    return ANY_HOST if any(map(os.path.isdir, others)) else HOSTS[DEFAULT_HOST]
