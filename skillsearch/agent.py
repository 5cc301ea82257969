"""`SkillAgent`: a service and its tools, wired together."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from skillsearch._util.paths import StrPath
from skillsearch.errors import InputError
from skillsearch.index.live import WARMUP_TIMEOUT_S
from skillsearch.loading.hosts import project_root
from skillsearch.results import LoadReport
from skillsearch.routing.supplies import attach_supplies
from skillsearch.sdk.registry import get_registry
from skillsearch.service import SkillsService
from skillsearch.tools.builtin.code import CODE_SKILLS
from skillsearch.tools.registry import ToolRegistry, ToolSpec
from skillsearch.tools.skill_tools import knowledge_tools
from skillsearch.view import awaitable

if TYPE_CHECKING:
    from skillsearch.catalog.catalog import SkillCatalog
    from skillsearch.routing.router import SkillRouter


class SkillAgent:
    """`tools` holds the knowledge tools, the code skills, every `@tool` and, with a `catalog`, the corpus tools."""

    def __init__(
        self,
        service: SkillsService | None = None,
        *,
        catalog: "SkillCatalog | None" = None,
        allow_install: bool = False,
        code_skills: bool = True,
        project_dir: StrPath | None = None,
    ) -> None:
        if allow_install and catalog is None:
            raise InputError("allow_install needs a catalog; pass catalog=SkillCatalog()")
        self.service = service or SkillsService(cwd=project_dir)
        self._project = project_root(project_dir or self.service.cwd)
        attach_supplies(self.service, self._project)
        decorated = get_registry().tools
        specs = [self._up_to_date(spec) for spec in knowledge_tools(self.service)]
        if code_skills:
            specs += [spec for spec in CODE_SKILLS if spec.name not in decorated]
        if catalog is not None:
            from skillsearch.tools.corpus import corpus_tools

            specs += corpus_tools(catalog, allow_install)
        self.tools = ToolRegistry(specs, inherits=decorated)

    def warmup(self, timeout: float | None = WARMUP_TIMEOUT_S) -> LoadReport:
        """Load, wait up to `timeout` seconds for vectors (None: until done), and prime the encoder."""
        attach_supplies(self.service, self._project)
        return self.service.warmup(timeout)

    awarmup = awaitable(warmup)

    def router(self, session_id: str | None = None, agent_name: str | None = None, **options: Any) -> "SkillRouter":
        """A `SkillRouter` on this service, whose Python skills can call the tools registered here."""
        from skillsearch.routing.router import SkillRouter

        defaults: dict[str, Any] = {"skill_tools": self.tools, "project_dir": self._project}
        return SkillRouter(self.service, session_id, agent_name, **defaults | options)

    def close(self) -> None:
        self.service.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _up_to_date(self, spec: ToolSpec) -> ToolSpec:
        def handler(**arguments: Any) -> object:
            attach_supplies(self.service, self._project)
            return spec.handler(**arguments)

        return replace(spec, handler=handler)
