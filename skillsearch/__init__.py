"""Find the right skill for an AI agent. Names load on first use, so importing the package costs nothing."""

from importlib import import_module

__version__ = "0.3.0"

# Type checkers read `__init__.pyi` instead, so a new name goes there too.
_NAMES_BY_MODULE = {
    "agent": ["SkillAgent"],
    "catalog.catalog": ["SkillCatalog"],
    "embedding.base": ["Embedder"],
    "errors": [
        "CatalogError",
        "EmbedderError",
        "InputError",
        "MissingExtraError",
        "NotFoundError",
        "SkillFileError",
        "SkillSearchError",
        "StateError",
        "StoreError",
        "StoreUnavailableError",
    ],
    "results": ["GetResult", "ListResult", "LoadReport", "SearchHit", "SearchResult", "Status"],
    "routing.router": ["Route", "SkillRouter"],
    "routing.session": ["session_view"],
    "servers.http": ["create_app"],
    "service": ["SkillsService"],
    "skill": ["Reading", "Scan", "Skill", "SkillProvider"],
    "state.usage": ["UsageLog"],
    "stores.base": ["VectorStore"],
    "tools.corpus": ["corpus_tools"],
    "tools.registry": ["ToolRegistry", "ToolSpec"],
    "view": ["SkillView"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = sorted(_MODULES.keys() - {"create_app"})  # which needs an extra


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
