"""Which skills a user's message calls for."""

from skillsearch.results import SearchHit
from skillsearch.sdk.registry import PYTHON_SCOPE, get_registry
from skillsearch.view import SkillView, fit_query


def match_skills(view: SkillView, query: str, top_k: int, min_score: float | None) -> list[SearchHit]:
    """Python skills whose trigger keyword it holds, then what search finds. Any text will do."""
    if not (query := fit_query(query)).strip():
        return []
    found = view.skill_search(query, top_k, min_score)["results"]
    triggered: dict[str, SearchHit] = {}
    for name in get_registry().triggered(query):
        if (skill := view.visible.get(name)) and skill.scope == PYTHON_SCOPE:
            triggered[name] = {
                "name": name,
                "score": 1.0,
                "description": skill.description,
                "keywords": list(skill.keywords),
                "snippet": "",
                "path": None,
            }
    return [*triggered.values(), *(hit for hit in found if hit["name"] not in triggered)][:top_k]
