"""The HTTP API, as an ASGI app to run or to mount."""

from skillsearch.errors import CatalogError, InputError, NotFoundError, SkillSearchError, needs_extra

with needs_extra("http"):
    from fastapi import FastAPI, Query, Request, Security
    from fastapi.exceptions import RequestValidationError
    from fastapi.responses import HTMLResponse, JSONResponse
    from fastapi.security import HTTPBearer
    from starlette.exceptions import HTTPException

import asyncio
import json
import weakref
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from typing import Annotated, Any

from skillsearch import __version__
from skillsearch._util.paths import StrPath
from skillsearch.catalog.catalog import SkillCatalog
from skillsearch.catalog.results import Learning
from skillsearch.routing.session import bind_project, session_view
from skillsearch.servers import STORED_VECTORS_WAIT_S
from skillsearch.servers.auth import HAS_TOKEN, Guard
from skillsearch.servers.http import models
from skillsearch.servers.http.docs_page import HEADERS, render_docs
from skillsearch.servers.schemas import model_of
from skillsearch.service import SkillsService
from skillsearch.state.learnings import LearningStore
from skillsearch.view import DEFAULT_TOP_K, PAGE_SIZE, SkillView, agent_view, is_learning

STATUSES = {NotFoundError: 404, CatalogError: 409, InputError: 422, SkillSearchError: 503}  # the first that fits
BEARER = [Security(HTTPBearer(auto_error=False))]  # for the OpenAPI document; the guard does the checking


class Json(JSONResponse):
    """An answer that skips FastAPI's checking and encoding, which take longer than a search."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()  # as ASCII, since a path or a request may hold surrogates


def create_app(
    service: SkillsService | None = None,
    project_dir: StrPath | None = None,
    *,
    token: str | None = None,
    require_token: bool = False,
) -> FastAPI:
    """Make the HTTP API, an ASGI app to run or to mount. It returns once the skills can be searched by keyword.

    Args:
        service: The skills to serve. It stays yours to close. By default the app makes a service for the project,
            and closes it at shutdown.
        project_dir: The project whose sessions and learnings are served. By default, the service's repository.
        token: The bearer token that writes and remote callers need. By default, `$SKILLSEARCH_TOKEN`.
        require_token: Ask every request for the token, and accept any `Host`: for use behind a proxy.

    Raises:
        InputError: A token is required and there is none, or `service` learns or belongs to another project.
    """
    if service is not None and is_learning(service):
        raise InputError(
            "the HTTP server is shared, so one user's words must not steer its answers; "
            "give it a service without learn=True"
        )
    owned = ExitStack()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with owned:
            yield

    responses: dict[int | str, dict[str, object]] = {"4XX": {"model": models.Failure}}
    app = FastAPI(
        title="skillsearch", version=__version__, responses=responses, docs_url=None, redoc_url=None, lifespan=lifespan
    )
    weakref.finalize(app, owned.close)  # a mounted app is never told of the shutdown
    Guard(app, token, require_token)  # raises now; the middleware is built only at the first request
    app.add_middleware(Guard, token=token, require_token=require_token)
    for kind in (SkillSearchError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _answer_error)

    served = service or owned.enter_context(SkillsService(cwd=project_dir, watch=True))
    project = bind_project(served, project_dir)
    served.warmup(STORED_VECTORS_WAIT_S)
    _add_skill_routes(app, served, project_dir)
    _add_learning_routes(app, owned.enter_context(SkillCatalog(project, served.cache_dir, embedder=None)))

    @app.get("/healthz", response_model=model_of(models.Health))
    async def health() -> Json:
        """The search mode, and how far indexing has come."""
        return Json({"status": "ok", **served.status()})

    @app.get("/docs", include_in_schema=False)
    def docs(request: Request) -> HTMLResponse:
        openapi_url = f"{request.scope.get('root_path', '')}/openapi.json"
        return HTMLResponse(render_docs(request.app.openapi(), openapi_url), headers=HEADERS)

    return app


def _add_skill_routes(app: FastAPI, service: SkillsService, project_dir: StrPath | None) -> None:
    project_view = agent_view(service)

    def view_of(session_id: str) -> SkillView:
        try:
            return session_view(service, session_id, project_dir)
        except NotFoundError:  # a client of this API has no router: it names a session by recording a learning
            if not (session_id.isprintable() and LearningStore(project_dir or service.cwd).has_session(session_id)):
                raise
        return agent_view(service, session_id=session_id)

    @app.get("/v1/skills", response_model=models.Ranked | models.Page)
    async def find_skills(params: Annotated[models.SearchParams, Query()]) -> Json:
        """Search or list the skills that a model may see."""
        return await asyncio.to_thread(_find, project_view, params)

    @app.get("/v1/sessions/{id:path}/skills", response_model=models.Ranked | models.Page)
    def find_session_skills(id: str, params: Annotated[models.SearchParams, Query()]) -> Json:
        """Search or list the skills that one session sees."""
        return _find(view_of(id), params)

    @app.get("/v1/skills/{name}", response_model=model_of(models.SkillDetail))
    def get_skill(name: str, file: str | None = None, offset: int = 0, max_chars: int | None = None) -> Json:
        """A skill with its instructions, or with the text of a `file` that it bundles."""
        found = project_view.skill_get(name, file, offset, max_chars)
        records = _records(project_view, [found]) if found["found"] else []
        if records:
            return Json(records[0])
        return Json({"error": f"there is no skill named {name!r}", "candidates": found.get("candidates", [])}, 404)


def _add_learning_routes(app: FastAPI, catalog: SkillCatalog) -> None:
    @app.post("/v1/learnings", response_model=model_of(Learning), status_code=201, dependencies=BEARER)
    def record_learning(learning: models.NewLearning) -> Json:
        """Store a procedure, for the project or for one session."""
        return Json(catalog.record_learning(learning.text, learning.session_id), 201)

    @app.post("/v1/learnings/{id}/promote-skill", response_model=models.Learned, status_code=201, dependencies=BEARER)
    def promote_skill(id: str, promotion: models.Promotion) -> Json:
        """Make a learning a skill, which runs only in a child agent."""
        return Json(catalog.promote_skill(id, promotion.name, promotion.description), 201)

    @app.get("/v1/learning-skills", response_model=models.LearnedSkills, dependencies=BEARER)
    def list_learning_skills(request: Request, session_id: str | None = None) -> Json:
        """The project's active learned skills, and that session's."""
        skills = [_without_body_unless_token(request, skill) for skill in catalog.list_learning_skills(session_id)]
        return Json({"count": len(skills), "items": skills})

    @app.get("/v1/learning-skills/{name}", response_model=models.Learned, dependencies=BEARER)
    def get_learning_skill(request: Request, name: str, session_id: str | None = None) -> Json:
        """One active learned skill. A session's needs its `session_id`."""
        return Json(_without_body_unless_token(request, catalog.get_learning_skill(name, session_id)))

    @app.post("/v1/learning-skills/{name}/revoke", response_model=models.Learned, dependencies=BEARER)
    def revoke(name: str, session_id: str | None = None) -> Json:
        """Withdraw a learned skill: with `session_id`, only one that the session sees."""
        return Json(catalog.revoke(name, session_id))


def _find(view: SkillView, params: models.SearchParams) -> Json:
    if not params.query.strip():
        page = view.skill_list(params.cursor, params.limit or PAGE_SIZE)
        return Json({**page, "items": _records(view, page["items"])})
    ranked = view.skill_search(params.query, params.top_k or params.limit or DEFAULT_TOP_K, params.min_score)
    hits = _records(view, ranked["results"])
    return Json({**ranked, "count": len(hits), "results": hits})


def _records(view: SkillView, items: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The items with their records. One that a reload has removed since is left out."""
    visible = view.visible
    return [{**item, **models.skill_record(visible[item["name"]])} for item in items if item["name"] in visible]


def _without_body_unless_token(request: Request, learned: Mapping[str, Any]) -> Mapping[str, Any]:
    """An agent with a shell can call loopback too, and a learned skill's body is only for its child agent."""
    return learned if request.scope[HAS_TOKEN] else {**learned, "body": None}


async def _answer_error(request: Request, error: Exception) -> Json:
    if isinstance(error, HTTPException):
        return Json({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        faults = (f"{_place(fault['loc'])}: {fault['msg']}" for fault in error.errors())
        return Json({"error": "; ".join(faults)}, 422)
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return Json({"error": str(error)}, status)
    return Json({"error": "the server failed; its log says why"}, 500)


def _place(location: Sequence[str | int]) -> str:
    """Where a bad value is. A search's parameter is named alone, since one of them is called `query`."""
    if location[0] == "query" and location[-1] in models.SearchParams.model_fields:
        return str(location[-1])
    return ".".join(map(str, location))
