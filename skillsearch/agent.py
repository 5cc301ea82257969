"""`SkillAgent`: a service and the tools through which a model uses it."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from skillsearch._util.paths import StrPath
from skillsearch._util.protocols import Closing, awaitable
from skillsearch.errors import InputError
from skillsearch.index.live import WARMUP_TIMEOUT_S
from skillsearch.results import LoadReport
from skillsearch.routing.router import SkillRouter
from skillsearch.routing.session import bind_project
from skillsearch.sdk.runtime import get_registry
from skillsearch.service import SkillsService
from skillsearch.tools.code_skills import CODE_SKILLS
from skillsearch.tools.corpus import corpus_tools
from skillsearch.tools.registry import ToolRegistry
from skillsearch.tools.skill_tools import knowledge_tools
from skillsearch.view import agent_view

if TYPE_CHECKING:
    from skillsearch.catalog.catalog import SkillCatalog

SkillDirs = StrPath | Iterable[StrPath] | None


def open_service(skill_dirs: SkillDirs, project_dir: StrPath | None) -> SkillsService:
    """A new service over `skill_dirs`, or the project's skills. A mistyped folder raises now, not at the first turn."""
    if skill_dirs is None:
        return SkillsService(cwd=project_dir)
    many = isinstance(skill_dirs, Iterable) and not isinstance(skill_dirs, str)
    folders: list[Any] = list(skill_dirs) if many else [skill_dirs]  # type: ignore[arg-type]
    for folder in folders:
        if not isinstance(folder, str | os.PathLike):
            raise InputError(f"expected a SkillsService or folders of skills, not {type(folder).__name__}")
    service = SkillsService(folders)
    service.folders.scan()
    return service


class SkillAgent(Closing):
    """The tools for a model that searches for skills by itself. Works with `with` and `async with`.

    Args:
        service: The service to borrow, or the folders of skills to make one for. The default is the project's skills.
        catalog: Adds `search_skills` and `list_skill_sources`, over this catalog's git sources.
        allow_install: Also add `add_skill_source` and `install_skill`. Needs `catalog`.
        code_skills: Add the calculator and the other built-in tools.
        project_dir: The project's folder. The default is the repository that holds the service's `cwd`.

    Attributes:
        service: The service. A borrowed one does not show the `@agent` and learned skills, which `tools` do.
        tools: `skill_search`, `skill_get`, `skill_list`, the tools chosen above, and every `@tool` function.

    Raises:
        InputError: An argument cannot be used, a folder does not exist, or the service belongs to another project.
    """

    def __init__(
        self,
        service: SkillsService | SkillDirs = None,
        *,
        catalog: "SkillCatalog | None" = None,
        allow_install: bool = False,
        code_skills: bool = True,
        project_dir: StrPath | None = None,
    ) -> None:
        if allow_install and catalog is None:
            raise InputError("allow_install needs a catalog; pass catalog=SkillCatalog()")
        self.service = service if isinstance(service, SkillsService) else open_service(service, project_dir)
        self._owns_service = self.service is not service
        project = bind_project(self.service, project_dir, is_borrowed=not self._owns_service)
        self._project_dir = project if project_dir else None
        decorated = get_registry().tools
        specs = knowledge_tools(agent_view(self.service))
        if code_skills:
            specs += [spec for spec in CODE_SKILLS if spec.name not in decorated]
        if catalog is not None:
            specs += corpus_tools(catalog, allow_install)
        self.tools = ToolRegistry(specs, inherits=decorated)

    def warmup(self, timeout: float | None = WARMUP_TIMEOUT_S) -> LoadReport:
        """See `SkillsService.warmup`."""
        return self.service.warmup(timeout)

    awarmup = awaitable(warmup)

    def router(self, session_id: str | None = None, agent_name: str | None = None, **options: Any) -> SkillRouter:
        """Make a router on this service, whose Python skills can call the tools registered here. See `SkillRouter`."""
        defaults: dict[str, Any] = {"skill_tools": self.tools, "project_dir": self._project_dir}
        return SkillRouter(self.service, session_id, agent_name, **defaults | options)

    def close(self) -> None:
        """Close the service if this agent made it. A borrowed one stays open."""
        if self._owns_service:
            self.service.close()
