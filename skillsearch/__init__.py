"""Find the right skill for an AI agent. Names load on first use, so importing the package costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skillsearch.agent import SkillAgent
    from skillsearch.catalog.catalog import SkillCatalog
    from skillsearch.embedding.base import Embedder
    from skillsearch.errors import SkillSearchError
    from skillsearch.routing.router import SkillRouter
    from skillsearch.service import SkillsService
    from skillsearch.skill import Skill, SkillProvider
    from skillsearch.stores.base import VectorStore
    from skillsearch.tools.registry import ToolRegistry, ToolSpec

__all__ = [
    "Embedder",
    "Skill",
    "SkillAgent",
    "SkillCatalog",
    "SkillProvider",
    "SkillRouter",
    "SkillSearchError",
    "SkillsService",
    "ToolRegistry",
    "ToolSpec",
    "VectorStore",
]
__version__ = "0.2.0"

_HOMES = {
    "Embedder": "embedding.base",
    "Skill": "skill",
    "SkillAgent": "agent",
    "SkillCatalog": "catalog.catalog",
    "SkillProvider": "skill",
    "SkillRouter": "routing.router",
    "SkillSearchError": "errors",
    "SkillsService": "service",
    "ToolRegistry": "tools.registry",
    "ToolSpec": "tools.registry",
    "VectorStore": "stores.base",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
