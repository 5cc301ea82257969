"""The routes of the HTTP API: skills, which are only inspected, and learnings."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field, ValidationError

from skillsearch._util.paths import StrPath
from skillsearch.catalog.catalog import SkillCatalog
from skillsearch.catalog.results import Learning
from skillsearch.errors import NotFoundError
from skillsearch.routing.session import session_view
from skillsearch.servers.auth import HAS_TOKEN
from skillsearch.servers.http import models
from skillsearch.servers.schemas import model_of
from skillsearch.service import SkillsService
from skillsearch.state.learnings import LearningStore
from skillsearch.view import DEFAULT_TOP_K, PAGE_SIZE, SkillView, agent_view

MAX_LIMIT = 1000
BEARER = [Security(HTTPBearer(auto_error=False))]  # for the OpenAPI document; the guard does the checking


class Json(JSONResponse):
    """An answer that skips FastAPI's checking and encoding, which take longer than a search."""

    def render(self, content: Any) -> bytes:
        # As ASCII, since a path or a request may hold surrogates.
        return json.dumps(content).encode()


class SearchParams(BaseModel):
    """The query string of the routes that search or list."""

    query: str = Field("", description="With a query, skills are ranked; without, paged by name")
    top_k: int | None = Field(None, ge=1, le=MAX_LIMIT, description=f"Matches at most: `limit`, else {DEFAULT_TOP_K}")
    min_score: float | None = Field(None, ge=0, le=1, description="Replaces the default score floor")
    limit: int | None = Field(None, ge=1, le=MAX_LIMIT, description=f"The size of a page: {PAGE_SIZE} by default")
    cursor: str | None = Field(None, description="The `next_cursor` of the page before")


def add_skill_routes(app: FastAPI, service: SkillsService, project_dir: StrPath | None) -> None:
    """Searching, listing and reading skills, for the project or for one session."""
    project_view = agent_view(service)

    def view_of(session_id: str) -> SkillView:
        try:
            return session_view(service, session_id, project_dir)
        except NotFoundError:  # a client of this API has no router: it names a session by recording a learning
            if not (session_id.isprintable() and LearningStore(project_dir or service.cwd).has_session(session_id)):
                raise
        return agent_view(service, session_id=session_id)

    # FastAPI takes half as long as a search to parse these five, so they are only documented through it.
    schemas = SearchParams.model_json_schema()["properties"]
    parameters = [{"name": name, "in": "query", "schema": schema} for name, schema in schemas.items()]
    search_route = partial(
        app.get, response_model=models.Ranked | models.Page, openapi_extra={"parameters": parameters}
    )

    @search_route("/v1/skills")
    async def find_skills(request: Request) -> Json:
        """Search or list the skills that a model may see."""
        return await asyncio.to_thread(_find, lambda: project_view, request)

    @search_route("/v1/sessions/{id:path}/skills")
    async def find_session_skills(id: str, request: Request) -> Json:
        """Search or list the skills that one session sees."""
        return await asyncio.to_thread(_find, partial(view_of, id), request)

    @app.get("/v1/skills/{name}", response_model=model_of(models.SkillDetail))
    def get_skill(name: str, file: str | None = None, offset: int = 0, max_chars: int | None = None) -> Json:
        """A skill with its instructions, or with the text of a `file` that it bundles."""
        found = project_view.skill_get(name, file, offset, max_chars)
        if found["found"] and (records := _records(project_view, [found])):
            return Json(records[0])
        return Json({"error": f"there is no skill named {name!r}", "candidates": found.get("candidates", [])}, 404)


def add_learning_routes(app: FastAPI, catalog: SkillCatalog) -> None:
    """Recording, promoting, listing and revoking learned procedures."""

    @app.post("/v1/learnings", response_model=model_of(Learning), status_code=201, dependencies=BEARER)
    def record_learning(learning: models.NewLearning) -> Json:
        """Store a procedure, for the project or for one session."""
        return Json(catalog.record_learning(learning.text, learning.session_id), 201)

    @app.post(
        "/v1/learnings/{id}/promote-skill", response_model=models.LearnedSkill, status_code=201, dependencies=BEARER
    )
    def promote_skill(id: str, promotion: models.Promotion) -> Json:
        """Make a learning a skill, which runs only in a child agent."""
        return Json(catalog.promote_skill(id, promotion.name, promotion.description), 201)

    @app.get("/v1/learning-skills", response_model=models.LearnedSkills, dependencies=BEARER)
    def list_learning_skills(request: Request, session_id: str | None = None) -> Json:
        """The project's active learned skills, and that session's."""
        skills = [_without_body_unless_token(request, skill) for skill in catalog.list_learning_skills(session_id)]
        return Json({"count": len(skills), "items": skills})

    @app.get("/v1/learning-skills/{name}", response_model=models.LearnedSkill, dependencies=BEARER)
    def get_learning_skill(request: Request, name: str, session_id: str | None = None) -> Json:
        """One active learned skill. A session's needs its `session_id`."""
        return Json(_without_body_unless_token(request, catalog.get_learning_skill(name, session_id)))

    @app.post("/v1/learning-skills/{name}/revoke", response_model=models.LearnedSkill, dependencies=BEARER)
    def revoke(name: str, session_id: str | None = None) -> Json:
        """Withdraw a learned skill: with `session_id`, only one that the session sees."""
        return Json(catalog.revoke(name, session_id))


def _find(open_view: Callable[[], SkillView], request: Request) -> Json:
    try:
        params = SearchParams.model_validate(dict(request.query_params))
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from error
    view = open_view()
    if not params.query.strip():
        page = view.skill_list(params.cursor, params.limit or PAGE_SIZE)
        return Json({**page, "items": _records(view, page["items"])})
    ranked = view.skill_search(params.query, params.top_k or params.limit or DEFAULT_TOP_K, params.min_score)
    hits = _records(view, ranked["results"])
    return Json({**ranked, "count": len(hits), "results": hits})


def _records(view: SkillView, items: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The items with their records. One that a reload has removed since is left out."""
    visible = view.visible
    return [{**item, **models.skill_record(skill)} for item in items if (skill := visible.get(item["name"]))]


def _without_body_unless_token(request: Request, learned: Mapping[str, Any]) -> Mapping[str, Any]:
    """An agent with a shell can call loopback too, and a learned skill's body is only for its child agent."""
    return learned if request.scope[HAS_TOKEN] else {**learned, "body": None}
