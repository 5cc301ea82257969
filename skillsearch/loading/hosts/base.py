"""`Host`: all that differs between hosts. Every search imports the hosts' modules, so they import nothing slow."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch.loading.hosts.settings import HostSettings, SkillRoot, in_home
from skillsearch.skill import Skill

SCOPES = ("project", "user", "plugin")
SHARED_SKILLS = ".agents/skills"
SERVER = "skillsearch"  # its name in every host's settings
SEARCH_TOOL = "skill_search"


class TranscriptRow(NamedTuple):
    """What one line of a transcript says."""

    texts: Sequence[str] = ()  # of a message in the user's role
    is_generated: bool = False  # the host wrote that message
    invoked: Sequence[str] = ()  # the skills that the model called by name
    read: str = ""  # the paths that the model read, or the command that it ran
    searches: bool = False  # the model called our search tool
    compacts: bool = False
    by_child: bool = False  # a child agent did this, so it is not in the session's context

    # Only learning needs the rest.
    id: str = ""  # of a message, if its copies in other sessions have the same
    arguments: str | None = None  # the message is a command, and these words were typed after its name
    is_copy: bool = False  # of a message of another session
    is_echo: bool = False  # the host may have written the message in a row of another kind too
    fetched: Sequence[str] = ()  # the skills that the model read from our server
    ends_turn: bool = False
    timestamp: str = ""
    cwd: str = ""
    origin: str = ""  # the id of the session whose rows follow
    is_child: bool = False  # the session is a child agent's

    @classmethod
    def of_message(cls, content: str | list[dict[str, Any]], is_generated: bool = False) -> "TranscriptRow":
        """Its `content` is a string or a list of blocks."""
        texts = [content] if isinstance(content, str) else [block["text"] for block in content if "text" in block]
        return cls([text.strip() for text in texts], is_generated)


class Setting(NamedTuple):
    """A value that `setup` adds to a host's file."""

    keys: tuple[str, ...]
    value: Any
    is_item: bool = False  # of the list at `keys`


class Listing(NamedTuple):
    """What a host lists in each request."""

    skills: list[Skill]
    is_searched: bool  # the hook and the server will find all of them
    ours: Mapping[Path, Sequence[Setting]]  # what earlier runs of `setup` added, by file
    project: Path | None  # whose files this run writes; None for the user's


class Trim(NamedTuple):
    """How to shorten a listing."""

    settings: Sequence[Setting]  # all that should stand in the file, those of earlier runs too
    notes: Sequence[str]  # for the user
    before: int = 0  # in characters, without any setting of ours
    after: int = 0


class Switch(NamedTuple):
    """A setting of the user's that keeps our server or our hooks from running."""

    file: Path
    name: str
    part: str  # "server" or "hooks"


class Host:
    """A program that runs skills. The defaults are the open standard's, or where that is silent, what most hosts do.

    Each path is relative to the project or to the home folder.
    """

    name: str

    # Its skills
    project = SHARED_SKILLS  # the folder that `export` writes
    user = SHARED_SKILLS
    reads_in_project: Sequence[str] = ()  # if it reads more than `project`: all the folders, strongest first
    reads_in_home: Sequence[str] = ()  # the same for `user`
    user_wins = False  # on a name clash
    settings = HostSettings
    policy_file = os.path.join("agents", "openai.yaml")  # in a skill's folder; it can keep the skill from the model
    invokes_by_name = False  # otherwise its model has to read a skill's file

    # What `setup` writes
    servers_file = ""  # where the MCP server is registered. Without one, `setup` does not take this host
    servers_key = "mcpServers"
    new_server: Mapping[str, Any] = {"type": "stdio"}  # the first fields of a new entry
    server_args: Sequence[str] = ()  # a flag and its value, if `skillsearch mcp` needs one under this host
    server_chars = 0  # what the server adds to each request
    asks_to_search = False  # it wants the user's permission even for a read-only tool
    search_rule: Setting | None = None  # gives that permission, in the file at `rules_path`
    reads_comments_in: Sequence[str] = ()  # the names of its JSON files that may have comments
    untrimmed = "has no setting that shortens its listing of skills, so that stays as it is"
    hooks_file = ""  # without one, it gets no hook
    hooks_header: Mapping[str, Any] = {}  # what that file needs besides its hooks
    groups_hooks = True  # an event's list holds objects that each have a list of `hooks`
    powershell_key = ""  # of the line that it runs on Windows, if it does so in PowerShell
    timeout_key = "timeout"
    after_restart = ""  # what else the user has to do

    # Its hook
    prompt_event = "UserPromptSubmit"
    compact_event = "PostCompact"
    runs_others_hooks = False  # so an event of its own may reach a hook that was set up for another host
    # The events to register, each with a timeout in the host's own unit. Codex warns of a longer last one.
    hook_timeouts: Mapping[str, int] = {prompt_event: 30, compact_event: 30, "SessionEnd": 3}
    tool_events: Mapping[str, Sequence[str]] = {}  # those that an `mcp_tool` hook can answer, and the fields to pass

    # Its transcript
    row_marks: Sequence[bytes] = ()  # a line with none of them is not parsed
    own_text: tuple[str, ...] = ()  # how the texts begin that it puts into the user's messages
    invocation = ""  # the pattern in those texts whose group is a skill that the user invoked
    session_files: Sequence[str] = ()  # a glob for each place where it keeps past sessions
    session_marks: Sequence[bytes] = ()  # of the lines that only learning needs

    def __init__(self, **attributes: object) -> None:
        """A host of which only the folders are known needs no subclass: it gives its `attributes` here."""
        vars(self).update(attributes)

    def folders(self, scopes: Collection[str], levels: Sequence[Path]) -> dict[Path, str]:
        """The folders of skills that it reads, each with its scope. The earlier one wins a name clash."""
        by_scope = {
            "project": [level / name for level in levels for name in self.reads_in_project or [self.project]],
            "user": [in_home(name) for name in self.reads_in_home or [self.user]],
        }
        folders: dict[Path, str] = {}
        for scope in ("user", "project") if self.user_wins else ("project", "user"):
            if scope in scopes:
                for folder in by_scope[scope]:
                    folders.setdefault(folder, scope)
        return folders

    def roots(self, scopes: Collection[str], levels: Sequence[Path]) -> list[SkillRoot]:
        """All that it searches apart from plugins, strongest first."""
        return [SkillRoot(str(folder), scope) for folder, scope in self.folders(scopes, levels).items()]

    def by_precedence(self, stat_keys: dict[str, str], root_of: Mapping[str, SkillRoot]) -> dict[str, str]:
        """A scan's locations, with the winner of a name clash first. They come in the order of their roots."""
        return stat_keys

    def finds(self, location: str, root: SkillRoot) -> bool:
        """Whether it finds this skill without us."""
        return not root.is_foreign

    def skill_name(self, skill: Skill, root: SkillRoot) -> str:
        return skill.name

    def servers_path(self, project: Path | None) -> Path:
        """`servers_file` in a project, or with None the user's."""
        return project / self.servers_file if project else in_home(self.servers_file)

    def hooks_path(self, project: Path | None) -> Path | None:
        if not self.hooks_file:
            return None
        return project / self.hooks_file if project else in_home(self.hooks_file)

    def rules_path(self, project: Path | None) -> Path | None:
        """Where `search_rule` is written."""
        return None

    def trim_path(self, project: Path | None) -> Path | None:
        """Where the trim is written. It depends on this user's skills, so it is never a team's file."""
        return None

    def server_fields(self, words: Sequence[str], entry: Mapping[str, Any]) -> dict[str, Any]:
        """What makes our server's `entry` run `words`."""
        return {"command": words[0], "args": list(words[1:])}

    def search_restricted_in(self) -> Path | None:
        """A file in which the user denies the search tool, or wants to be asked."""
        return None

    def switched_off(self) -> list[Switch]:
        """What stops our server or our hooks in this project."""
        return []

    def plan_trim(self, listing: Listing) -> Trim:
        """Measure its listing, and choose the settings that shorten it. Only a host with a `trim_path` is asked."""
        return Trim([], [])

    def has_sent(self, event: Mapping[str, Any]) -> bool:
        """Whether a hook's input can only be this host's."""
        return False

    def is_running(self) -> bool:
        """Whether the environment suggests that it started this process. That counts less than `has_sent`."""
        return False

    def standard_event(self, event: Mapping[str, Any]) -> Mapping[str, Any]:
        """A hook's input with the usual keys: `hook_event_name`, `prompt`, `session_id`, `cwd`, `transcript_path`."""
        return event

    def project_folder(self, cwd: str | None) -> str | None:
        """Where to look for the project's skills, given an event's `cwd`."""
        return cwd

    def hook_output(self, context: str, event: Mapping[str, Any]) -> dict[str, Any]:
        """What makes it add `context` to the prompt of `event`."""
        return {"hookSpecificOutput": {"hookEventName": self.prompt_event, "additionalContext": context}}

    def count_uses(self) -> Counter[str]:
        """Its own record of how often each skill was used, in all projects."""
        return Counter()

    def child_transcripts(self, transcript: Path) -> Iterable[Path]:
        """Those of a session's child agents."""
        return ()

    def past_sessions(self) -> list[Path]:
        """The transcripts of all projects."""
        patterns = [pattern.partition("/") for pattern in self.session_files]
        return [path for folder, _, rest in patterns for path in in_home(folder).glob(rest)]

    def read_row(self, row: dict[str, Any]) -> TranscriptRow | None:
        """A transcript's line, or None if it is not this host's. A line of an unknown shape may raise."""
        return None
