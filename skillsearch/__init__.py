"""Find the right skill for an AI agent. Names load on first use, so importing the package costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skillsearch.agent import SkillAgent
    from skillsearch.catalog.catalog import SkillCatalog
    from skillsearch.embedding.base import Embedder
    from skillsearch.errors import (
        CatalogError,
        EmbedderError,
        InputError,
        MissingExtraError,
        NotFoundError,
        SkillFileError,
        SkillSearchError,
        StateError,
        StoreError,
        StoreUnavailableError,
    )
    from skillsearch.results import GetResult, ListResult, LoadReport, SearchHit, SearchResult, Status
    from skillsearch.routing.router import Route, SkillRouter
    from skillsearch.routing.session import session_view
    from skillsearch.servers.http import create_app as create_app
    from skillsearch.service import SkillsService
    from skillsearch.skill import Reading, Scan, Skill, SkillProvider
    from skillsearch.state.usage import UsageLog
    from skillsearch.stores.base import VectorStore
    from skillsearch.tools.corpus import corpus_tools
    from skillsearch.tools.registry import ToolRegistry, ToolSpec
    from skillsearch.view import SkillView

# Without `create_app`, which needs an extra.
__all__ = [
    "CatalogError",
    "Embedder",
    "EmbedderError",
    "GetResult",
    "InputError",
    "ListResult",
    "LoadReport",
    "MissingExtraError",
    "NotFoundError",
    "Reading",
    "Route",
    "Scan",
    "SearchHit",
    "SearchResult",
    "Skill",
    "SkillAgent",
    "SkillCatalog",
    "SkillFileError",
    "SkillProvider",
    "SkillRouter",
    "SkillSearchError",
    "SkillView",
    "SkillsService",
    "StateError",
    "Status",
    "StoreError",
    "StoreUnavailableError",
    "ToolRegistry",
    "ToolSpec",
    "UsageLog",
    "VectorStore",
    "corpus_tools",
    "session_view",
]
__version__ = "0.2.0"

_NAMES_BY_MODULE = {
    "agent": "SkillAgent",
    "catalog.catalog": "SkillCatalog",
    "embedding.base": "Embedder",
    "errors": "CatalogError EmbedderError InputError MissingExtraError NotFoundError SkillFileError "
    "SkillSearchError StateError StoreError StoreUnavailableError",
    "results": "GetResult ListResult LoadReport SearchHit SearchResult Status",
    "routing.router": "Route SkillRouter",
    "routing.session": "session_view",
    "servers.http": "create_app",
    "service": "SkillsService",
    "skill": "Reading Scan Skill SkillProvider",
    "state.usage": "UsageLog",
    "stores.base": "VectorStore",
    "tools.corpus": "corpus_tools",
    "tools.registry": "ToolRegistry ToolSpec",
    "view": "SkillView",
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
