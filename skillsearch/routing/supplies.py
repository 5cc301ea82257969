"""Attaches Python skills and promoted learnings to a service, once there are any.

Until then the service keeps the index that it shares with the command line.
"""

import logging
from pathlib import Path
from weakref import WeakKeyDictionary

from skillsearch.catalog.learned import LearningProvider
from skillsearch.errors import StateError
from skillsearch.sdk.registry import PythonProvider
from skillsearch.service import SkillsService
from skillsearch.skill import SkillProvider

logger = logging.getLogger(__name__)

# For each service and project, the providers that are still empty, with the change token at which they were.
_empty: WeakKeyDictionary[SkillsService, dict[Path, dict[SkillProvider, object]]] = WeakKeyDictionary()


def attach_supplies(service: SkillsService, project: Path) -> None:
    """Cheap enough to call before every search."""
    projects = _empty.setdefault(service, {})
    if (waiting := projects.get(project)) is None:
        waiting = projects.setdefault(project, {PythonProvider(): object(), LearningProvider(project): object()})
    for provider, seen in list(waiting.items()):
        if (token := provider.change_token()) == seen:
            continue
        if _has_skills(provider):
            service.add_provider(provider)
            waiting.pop(provider, None)
        else:
            waiting[provider] = token


def _has_skills(provider: SkillProvider) -> bool:
    try:
        return bool(provider.scan().stamps)
    except StateError as error:
        logger.warning("learned skills are left out: %s", error)
        return False
