"""The HTTP API, as an ASGI app to run or to mount."""

from skillsearch.errors import CatalogError, InputError, NotFoundError, SkillSearchError, needs_extra

with needs_extra("http"):
    from fastapi import FastAPI, Request
    from fastapi.exceptions import RequestValidationError
    from starlette.exceptions import HTTPException

from skillsearch import __version__
from skillsearch._util.paths import StrPath
from skillsearch.catalog.catalog import SkillCatalog
from skillsearch.loading.hosts import project_root
from skillsearch.routing.supplies import attach_supplies
from skillsearch.servers.auth import Guard
from skillsearch.servers.http.models import Error, Health
from skillsearch.servers.http.routes import Json, add_learning_routes, add_skill_routes
from skillsearch.service import SkillsService

STORED_VECTORS_WAIT_S = 0.2
STATUSES = {NotFoundError: 404, CatalogError: 409, InputError: 422, SkillSearchError: 503}  # the first that fits


def create_app(
    service: SkillsService | None = None,
    project_dir: StrPath | None = None,
    *,
    token: str | None = None,
    require_token: bool = False,
) -> FastAPI:
    """Returns once `service` can answer by keyword. `project_dir` is whose sessions and learnings are served.

    `token` defaults to `$SKILLSEARCH_TOKEN`. With `require_token`, every request needs it and may name any host.
    """
    app = FastAPI(title="skillsearch", version=__version__, responses={"4XX": {"model": Error}}, redoc_url=None)
    Guard(app, token, require_token)  # middleware is built at the first request, too late to refuse
    app.add_middleware(Guard, token=token, require_token=require_token)
    for kind in (SkillSearchError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _answer_error)

    service = service or SkillsService(cwd=project_dir, watch=True)
    project = project_root(project_dir or service.cwd)
    attach_supplies(service, project)
    service.warmup(STORED_VECTORS_WAIT_S)
    add_skill_routes(app, service, project)
    add_learning_routes(app, SkillCatalog(project, service.cache_dir, embedder=None))

    @app.get("/healthz", response_model=Health)
    async def health() -> Json:
        """The search mode, and how far indexing has come."""
        return Json({"status": "ok", **service.status()})

    return app


async def _answer_error(request: Request, error: Exception) -> Json:
    if isinstance(error, HTTPException):
        return Json({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        return Json({"error": "; ".join(faults)}, 422)
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return Json({"error": str(error)}, status)
    return Json({"error": "the server failed; its log says why"}, 500)
