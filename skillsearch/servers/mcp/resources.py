"""Skills and their files as `skill://` resources, and the same skills through MCP's skills extension."""

import asyncio
import base64
import hashlib
import mimetypes
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, unquote

import mcp_types as types
from mcp.extensions.skills import types as extension
from mcp.extensions.skills.catalog import SkillCatalog as StandardSkills
from mcp.extensions.skills.server import Skills
from mcp.server import Server, apply_extensions
from mcp.shared.exceptions import MCPError

from skillsearch.errors import InputError, NotFoundError, SkillSearchError
from skillsearch.loading.bundled import MAX_LISTED_FILES, list_files, resolve_bundled
from skillsearch.loading.io import SKILL_FILE, decode_text, read_regular_file, read_skill_bytes
from skillsearch.render import escape, summary
from skillsearch.servers.mcp.startup import Startup
from skillsearch.skill import Skill

if TYPE_CHECKING:
    from skillsearch.view import SkillView

SCHEME = "skill://"
UNUSABLE = (SkillSearchError, OSError)


class ServedSkill:
    """A skill whose files a model may read. Any other raises `NotFoundError` or `InputError`."""

    def __init__(self, name: str, skill: Skill | None) -> None:
        if skill is None or skill.path is None:
            raise NotFoundError(f"there is no skill named {name[:200]!r}; find one with skill_search")
        if skill.fork:
            raise InputError(f"the skill {name!r} runs only in a child agent, so its files are not served")
        self.skill = skill
        self._path = skill.path

    @classmethod
    def at(cls, view: "SkillView", uri: str) -> tuple[Self, str]:
        """The skill that `uri` names, and the file within it."""
        if not uri.startswith(SCHEME):
            raise InputError(f"cannot read {uri[:200]!r}; resources are at {SCHEME}NAME/{SKILL_FILE}")
        name, _, file = map(unquote, uri.removeprefix(SCHEME).partition("/"))
        return cls(name, view.find(name)), file or SKILL_FILE

    def uri(self, file: str) -> str:
        return f"{SCHEME}{quote(self.skill.name, safe='')}/{quote(file)}"

    def resource(self, file: str, name: str, description: str | None = None) -> types.Resource:
        return types.Resource(uri=self.uri(file), name=name, description=description, mime_type=_mime_type(file))

    def files(self) -> list[str]:
        """The bundled files whose names can be part of a URI."""
        return [file for file in list_files(self._path) if file.isprintable() and "\\" not in file]

    def read(self, file: str = SKILL_FILE) -> bytes:
        """One of its files. The SKILL.md comes as UTF-8."""
        if file != SKILL_FILE:
            return read_regular_file(str(resolve_bundled(self._path, file)))
        data = read_skill_bytes(str(self._path))
        if hashlib.sha256(data).hexdigest() != self.skill.digest:  # the edit may be one that hides it
            raise InputError(f"the skill {self.skill.name!r} is being edited; ask again")
        return decode_text(data).encode()

    def entry(self) -> extension.Skill:
        """Its frontmatter as the extension's clients read it, and a digest of each file."""
        try:
            [entry] = StandardSkills({f"{self.skill.name}/{SKILL_FILE}": self.read()}).skills.values()
        except ValueError as error:
            raise InputError(f"the skills extension cannot carry {error}. Read it with skill_get") from error
        files = self.files()
        if len(files) >= MAX_LISTED_FILES:  # there may be more, and a list of digests must be whole
            entry.resources = "dynamic"
        if isinstance(entry.resources, list):
            for file in files:
                with suppress(*UNUSABLE):
                    data = self.read(file)
                    digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
                    entry.resources.append(extension.SkillResource(uri=self.uri(file), digest=digest, size=len(data)))
        return entry


def add_resources(server: Server[Any], startup: Startup) -> None:
    """Answer the requests for resources, and those of the skills extension."""

    async def handle(answer: Callable[..., Any], context: object, params: object) -> Any:
        agent = await startup.loaded()
        try:
            return await asyncio.to_thread(answer, agent.service, params)
        except UNUSABLE as error:
            raise MCPError(types.INVALID_PARAMS, str(error).encode(errors="replace").decode()) from error

    for method, params, answer in (
        ("resources/list", types.PaginatedRequestParams, _list_resources),
        ("resources/templates/list", types.PaginatedRequestParams, _list_templates),
        ("resources/read", types.ReadResourceRequestParams, partial(_read, startup)),
    ):
        server.add_request_handler(method, params, partial(handle, answer))
    apply_extensions(server, [Skills(list_skills=partial(handle, _list_skills), get_skill=partial(handle, _get_skill))])


def _mime_type(file: str) -> str | None:
    return "text/markdown" if file.endswith(".md") else mimetypes.guess_type(file)[0]


def _page(view: "SkillView", cursor: str | None) -> tuple[list[ServedSkill], str | None]:
    page = view.skill_list(cursor)
    visible = view.visible
    served = []
    for item in page["items"]:
        with suppress(SkillSearchError):
            served.append(ServedSkill(item["name"], visible.get(item["name"])))
    return served, page["next_cursor"]


def _list_resources(view: "SkillView", params: types.PaginatedRequestParams) -> types.ListResourcesResult:
    page, cursor = _page(view, params.cursor)
    resources = []
    for served in page:
        name = escape(served.skill.name)
        resources.append(served.resource(SKILL_FILE, name, summary(served.skill.description)))
        resources += [served.resource(file, f"{name}/{escape(file)}") for file in served.files()]
    return types.ListResourcesResult(resources=resources, next_cursor=cursor)


def _list_templates(view: "SkillView", params: object) -> types.ListResourceTemplatesResult:
    description = "A skill's SKILL.md, or a file that it bundles"
    template = types.ResourceTemplate(name="skill", uri_template="skill://{name}/{+file}", description=description)
    return types.ListResourceTemplatesResult(resource_templates=[template])


def _read(startup: Startup, view: "SkillView", params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
    served, file = ServedSkill.at(view, params.uri)
    data = served.read(file)
    mime_type = _mime_type(file)
    if file == SKILL_FILE:
        startup.usage.log_load(served.skill.name)
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            text = types.TextResourceContents(uri=params.uri, mime_type=mime_type, text=data.decode())
            return types.ReadResourceResult(contents=[text])
    blob = types.BlobResourceContents(uri=params.uri, mime_type=mime_type, blob=base64.b64encode(data).decode())
    return types.ReadResourceResult(contents=[blob])


def _list_skills(view: "SkillView", params: extension.ListSkillsRequestParams) -> extension.ListSkillsResult:
    page, cursor = _page(view, params.cursor)
    entries = []
    for served in page:
        with suppress(*UNUSABLE):  # a host may refuse a whole listing for one entry that breaks the standard
            entries.append(served.entry())
    return extension.ListSkillsResult(skills=entries, next_cursor=cursor)


def _get_skill(view: "SkillView", params: extension.GetSkillRequestParams) -> extension.GetSkillResult:
    served, _ = ServedSkill.at(view, params.uri)
    return extension.GetSkillResult(skill=served.entry())
