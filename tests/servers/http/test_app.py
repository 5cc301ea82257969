import gc
import hashlib
import http.client
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import quote

import httpx
import pytest
from fastapi import FastAPI

from skillsearch import InputError, SkillRouter, SkillsService
from skillsearch.catalog.results import Learning
from skillsearch.servers.http import models
from skillsearch.servers.http.app import create_app
from skillsearch.servers.schemas import model_of
from tests.servers.processes import BEARER, TOKEN, listening, run, wait_until


@pytest.fixture
def service(project):
    with SkillsService(cwd=project, embedder=None) as service:
        yield service


@pytest.fixture
async def api(service, project):
    """Mounted in another app, whose lifespan events never reach ours."""
    outer = FastAPI()
    outer.mount("/skills", create_app(service, token=TOKEN))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(outer), base_url="http://localhost/skills") as client:
        yield client


def test_a_service_that_learns_is_refused(project):
    with SkillsService(cwd=project, embedder=None, learn=True) as service, pytest.raises(InputError, match="learn="):
        create_app(service)


async def learn(api, name, session_id=None):
    learning = await api.post("/v1/learnings", json={"text": "PRIVATE steps", "session_id": session_id}, headers=BEARER)
    assert learning.status_code == 201
    path = f"/v1/learnings/{model_of(Learning)(**learning.json()).id}/promote-skill"
    return await api.post(path, json={"name": name, "description": "Glazes a teapot."}, headers=BEARER)


async def listed(api, path, **params):
    found = (await api.get(path, params=params)).json()
    return [item["name"] for item in found["results" if params.get("query") else "items"]]


async def test_a_search_is_the_librarys_with_each_skills_record(api, service, skills, write_skill):
    extra = "version: 1.10\nallowed_tools: Read\nmetadata:\n  requires-tools: smoker"
    path = write_skill(skills, "beehive", "Looks after a beehive.", frontmatter=extra)
    service.load()
    ranked = models.Ranked(**(await api.get("/v1/skills", params={"query": "look after my beehive"})).json())
    expected = service.skill_search("look after my beehive")["results"]
    assert [(hit.name, hit.score) for hit in ranked.results] == [(hit["name"], hit["score"]) for hit in expected]
    hit = ranked.results[0]
    assert (hit.version, hit.scope, hit.path, hit.folder) == ("1.10", "project", str(path), str(path.parent))
    assert hit.digest == hashlib.sha256(path.read_bytes()).hexdigest()
    assert hit.runtime.model_dump() == {"context": "inline", "requires_tools": ["smoker"], "allowed_tools": "Read"}
    detail = model_of(models.SkillDetail)(**(await api.get("/v1/skills/beehive")).json())
    assert (detail.body, detail.digest) == ("Follow the steps.", hit.digest)


async def test_without_a_query_it_pages(api, service):
    names = []
    cursor = ""
    while cursor is not None:
        page = models.Page(**(await api.get("/v1/skills", params={"query": "", "limit": 5, "cursor": cursor})).json())
        names = names + [item.name for item in page.items]
        cursor = page.next_cursor
    assert names == list(service.visible) and page.count == 13


async def test_hidden_skills_and_fork_bodies_are_withheld(api):
    paths = ["", "?query=kiln+sluice+steps&min_score=0", "/open-sluice", "/audit-kiln", "/audit-kiln?file=notes.md"]
    answers = [await api.get(f"/v1/skills{path}") for path in (*paths, "/db-ops-sop?file=../audit-kiln/notes.md")]
    assert [answer.status_code for answer in answers] == [200, 200, 404, 200, 422, 422]
    assert answers[3].json()["runtime"]["context"] == "fork"
    assert not any("PRIVATE" in answer.text for answer in answers)


async def test_a_session_sees_only_its_own(api, service, project):
    SkillRouter(service, "team/a", allow=["git-*", "teapot"], project_dir=project)
    SkillRouter(service, "b", project_dir=project)
    await learn(api, "teapot", "team/a")
    assert await listed(api, "/v1/sessions/team%2Fa/skills") == ["git-recovery", "teapot"]
    assert await listed(api, "/v1/sessions/team%2Fa/skills", query="glaze a teapot") == ["teapot"]
    for path in ("/v1/sessions/b/skills", "/v1/skills", "/v1/learning-skills"):
        assert "teapot" not in await listed(api, path)
    for path in ("/v1/skills/teapot", "/v1/learning-skills/teapot", "/v1/sessions/c/skills"):
        assert (await api.get(path)).status_code == 404
    assert await listed(api, "/v1/learning-skills", session_id="team/a") == ["teapot"]


async def test_a_session_that_only_a_learning_names_sees_its_own(api):
    await learn(api, "teapot", "a")
    await learn(api, "kettle", "b")
    assert await listed(api, "/v1/sessions/a/skills", query="glaze a teapot") == ["teapot"]
    assert set(await listed(api, "/v1/sessions/b/skills")) == {"kettle", *await listed(api, "/v1/skills")}


async def test_a_learning_from_record_to_revoke(api):
    promoted = await learn(api, "teapot")
    assert (promoted.status_code, models.Learned(**promoted.json()).status) == (201, "active")
    assert (await learn(api, "teapot")).status_code == 409
    assert "teapot" in await listed(api, "/v1/skills", query="glaze a teapot")
    for path in ("/v1/skills/teapot", "/v1/learning-skills", "/v1/learning-skills/teapot"):
        text = (await api.get(path)).text
        assert "teapot" in text and "PRIVATE" not in text
    assert (await api.get("/v1/learning-skills/teapot", headers=BEARER)).json()["body"] == "PRIVATE steps"
    assert (await api.post("/v1/learning-skills/teapot/revoke")).status_code == 401
    assert (await api.post("/v1/learning-skills/teapot/revoke", headers=BEARER)).json()["status"] == "revoked"
    assert "teapot" not in await listed(api, "/v1/skills")


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "named"),
    [
        ("GET", "/v1/skills/code-reveiw", None, 404, "code-review"),
        ("GET", "/v1/skills/db-ops-sop?file=none.md", None, 404, "none.md"),
        ("GET", "/v1/skills?limit=0", None, 422, "limit"),
        ("GET", "/v1/skills?query=a&min_score=nan", None, 422, "min_score"),
        ("GET", "/v1/sessions/a/skills?top_k=x", None, 422, '"top_k: '),
        ("GET", "/v1/skills/code-review?offset=x", None, 422, '"query.offset: '),
        ("GET", "/v2", None, 404, "Not Found"),
        ("DELETE", "/v1/skills/code-review", None, 405, "Not Allowed"),
        ("POST", "/v1/learnings", b"{", 422, "JSON"),
        ("POST", "/v1/learnings", b'{"text": " "}', 422, "empty"),
        ("POST", "/v1/learnings", b'{"text": "\\ud800"}', 422, "text"),
        ("POST", "/v1/learnings", b'{"text": "a", "sessionId": "b"}', 422, "sessionId"),
        ("POST", "/v1/learnings/none/promote-skill", b'{"name": "a", "description": "b"}', 404, "none"),
        ("POST", "/v1/learning-skills/none/revoke", None, 404, "none"),
    ],
)
async def test_errors_are_json(api, method, path, body, status, named):
    answer = await api.request(method, path, content=body, headers=BEARER | {"Content-Type": "application/json"})
    assert answer.status_code == status
    assert models.Failure(**answer.json()).error and named in answer.text


async def test_the_mounted_app_is_guarded_and_documented(api):
    assert (await api.get("/v1/skills", headers={"Host": "page.example"})).status_code == 403
    page = await api.get("/docs")
    document = (await api.get("/openapi.json")).json()
    assert len(document["paths"]) == 9 and all(path in page.text for path in document["paths"])
    types = {f"#{name}" for name in document["components"]["schemas"]}
    assert set(re.findall('href="([^"]*)"', page.text)) - types == {"/skills/openapi.json"}
    assert (
        not re.search("://|<script|src=", page.text) and "default-src 'none'" in page.headers["Content-Security-Policy"]
    )


async def test_the_app_closes_only_the_service_that_it_made(service, project, no_model, monkeypatch):
    closed = []
    close = SkillsService.close
    monkeypatch.setattr(SkillsService, "close", lambda self: closed.append(self.cwd.name) or close(self))
    (project / "run").mkdir()
    (project / "mounted").mkdir()
    for app in (create_app(service), create_app(project_dir=project / "run")):
        async with app.router.lifespan_context(app):
            assert not closed
    assert closed == ["run"]
    FastAPI().mount("/skills", create_app(project_dir=project / "mounted"))
    gc.collect()
    assert closed == ["run", "mounted"]


def test_with_no_skills_and_at_the_limits_whichever_parser_is_installed(tmp_path):
    def status(path, **headers):
        with closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection, suppress(ConnectionError):
            connection.request("GET", path, headers=headers)
            return connection.getresponse().status

    with listening("serve", "--keyword", cwd=tmp_path) as url:
        assert httpx.get(f"{url}/v1/skills?query=kubernetes").json()["results"] == []
        assert httpx.get(f"{url}/v1/skills").json() == {"count": 0, "items": [], "next_cursor": None}
        assert status("/v1/skills/kubernetes") == 404
        assert [status(f"/v1/skills?query={quote('🐝' * size)}") for size in (100_000, 100_001)] == [200, 422]
        assert status("/healthz", X="a" * (8 << 20)) in (400, None)


def test_serve_indexes_behind_and_answers_many_clients_during_reloads(
    project, skills, write_skill, model_cache, monkeypatch
):
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    done = threading.Event()

    def keep_asking(path):
        statuses = set()
        while not done.is_set():
            statuses.add(http.get(path).status_code)
        return statuses

    with listening("serve", cwd=project) as url, httpx.Client(base_url=url, timeout=60) as http:
        wait_until(lambda: http.get("/healthz").json()["mode"] == "hybrid", 300)
        assert http.get("/healthz").json() == {"status": "ok", "mode": "hybrid", "skills": 14, "embedded": 14}
        assert "SKILLSEARCH_TOKEN" in http.post("/v1/learnings", json={"text": "a"}).json()["error"]
        with ThreadPoolExecutor(6) as clients:
            answers = clients.map(keep_asking, ["/v1/skills", "/v1/skills?query=bees", "/v1/skills/code-review"] * 2)
            try:
                for name in ("bees-1", "bees-2", "bees-3"):
                    write_skill(skills / "hobbies", name)
                    wait_until(lambda name=name: http.get(f"/v1/skills/{name}").is_success, 30)
            finally:
                done.set()
        assert set().union(*answers) == {200}


def test_a_taken_port_is_named(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("serve", "--port", taken.getsockname()[1], cwd=project)
    assert result.returncode == 1 and b"cannot listen" in result.stderr and b"Traceback" not in result.stderr


def test_schemathesis_finds_no_server_error(project, tmp_path):
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance,status_code_conformance"
    with listening("serve", "--keyword", "--require-token", cwd=project, token=TOKEN) as url:
        assert httpx.get(f"{url}/healthz").status_code == 401
        command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
        command += [f"{url}/openapi.json", f"--header=Authorization: Bearer {TOKEN}", f"--checks={checks}"]
        command += ["--phases=coverage,fuzzing", "--seed=1", "--max-examples=15"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()
