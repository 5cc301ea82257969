"""The HTTP API, as an ASGI app to run or to mount."""

from skillsearch.errors import CatalogError, InputError, NotFoundError, SkillSearchError, needs_extra

with needs_extra("http"):
    from fastapi import FastAPI, Request
    from fastapi.exceptions import RequestValidationError
    from fastapi.responses import HTMLResponse
    from starlette.exceptions import HTTPException

import weakref
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from skillsearch import __version__
from skillsearch._util.paths import StrPath
from skillsearch.catalog.catalog import SkillCatalog
from skillsearch.routing.session import bind_project
from skillsearch.servers import STORED_VECTORS_WAIT_S
from skillsearch.servers.auth import Guard
from skillsearch.servers.http.docs_page import HEADERS, render_docs
from skillsearch.servers.http.models import Failure, Health
from skillsearch.servers.http.routes import Json, add_learning_routes, add_skill_routes
from skillsearch.servers.schemas import model_of
from skillsearch.service import SkillsService

STATUSES = {NotFoundError: 404, CatalogError: 409, InputError: 422, SkillSearchError: 503}  # the first that fits


def create_app(
    service: SkillsService | None = None,
    project_dir: StrPath | None = None,
    *,
    token: str | None = None,
    require_token: bool = False,
) -> FastAPI:
    """Make the HTTP API. It returns once the skills can be searched by keyword.

    Args:
        service: The skills to serve. It stays yours to close. By default the app makes a service for the project,
            and closes it at shutdown.
        project_dir: The project whose sessions and learnings are served. By default, the service's repository.
        token: The bearer token that writes and remote callers need. By default, `$SKILLSEARCH_TOKEN`.
        require_token: Ask every request for the token, and accept any `Host`: for use behind a proxy.

    Returns:
        An ASGI app, to run or to mount in another.

    Raises:
        InputError: A token is required and there is none, or `service` belongs to another project.
    """
    owned = ExitStack()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with owned:
            yield

    responses: dict[int | str, dict[str, object]] = {"4XX": {"model": Failure}}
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
    add_skill_routes(app, served, project_dir)
    add_learning_routes(app, owned.enter_context(SkillCatalog(project, served.cache_dir, embedder=None)))

    @app.get("/healthz", response_model=model_of(Health))
    async def health() -> Json:
        """The search mode, and how far indexing has come."""
        return Json({"status": "ok", **served.status()})

    @app.get("/docs", include_in_schema=False)
    def docs(request: Request) -> HTMLResponse:
        openapi_url = f"{request.scope.get('root_path', '')}/openapi.json"
        return HTMLResponse(render_docs(request.app.openapi(), openapi_url), headers=HEADERS)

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
