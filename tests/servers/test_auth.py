import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.requests import Request
from starlette.responses import JSONResponse

from skillsearch.errors import InputError
from skillsearch.servers.auth import MAX_BODY_BYTES, Guard
from skillsearch.servers.listener import Listener
from tests.servers.processes import BEARER, TOKEN

ELSEWHERE = ("192.0.2.7", 4000)  # only a label on an in-process request


async def measure(scope, receive, send):
    await JSONResponse(len(await Request(scope, receive).body()))(scope, receive, send)


async def ask(method="GET", headers=None, content=None, client=("127.0.0.1", 4000), **settings):
    transport = httpx.ASGITransport(Guard(measure, **settings), client=client)
    async with httpx.AsyncClient(transport=transport) as http:
        return await http.request(method, "http://127.0.0.1:8750/", headers=headers, content=content)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost"}, 200),
        ({"Host": "LOCALHOST:9"}, 200),
        ({"Host": "[::1]:8750"}, 200),
        ({"Host": "page.example:8750"}, 403),
        ({"Host": "localhost.page.example"}, 403),
        ({"Host": "127.0.0.1.page.example"}, 403),
        ({"Host": "page.example@localhost"}, 403),
        ({"Host": ""}, 403),
        ({"Origin": "http://127.0.0.1:8750"}, 200),
        ({"Origin": "http://localhost:8750"}, 200),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "https://page.example:8750"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "none"}, 200),
    ],
)
async def test_a_web_page_cannot_call_even_with_the_token(headers, status):
    assert (await ask(headers=headers | BEARER, token=TOKEN)).status_code == status


@pytest.mark.parametrize(
    "request_", [{"method": "POST"}, {"client": ELSEWHERE}, {"headers": {"X-Forwarded-For": ELSEWHERE[0]}}]
)
async def test_a_write_or_another_machine_needs_the_token(request_, monkeypatch):
    unset = await ask(**request_)
    assert unset.status_code == 403 and "set SKILLSEARCH_TOKEN" in unset.json()["error"]
    monkeypatch.setenv("SKILLSEARCH_TOKEN", f"{TOKEN}\n")
    missing = await ask(**request_)
    assert (missing.status_code, missing.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert (await ask(**request_ | {"headers": request_.get("headers", {}) | BEARER})).status_code == 200


@given(st.binary(max_size=20) | st.sampled_from([b"", TOKEN.encode()[:-1], TOKEN.encode() + b"x"]))
async def test_no_other_token_will_do(given_token):
    headers = {"Authorization": b"Bearer " + given_token}
    assert (await ask("POST", headers, token=TOKEN)).status_code == 401
    assert (await ask("POST", headers, token="")).status_code == 403


async def test_requiring_the_token_opens_other_host_names():
    settings = {"token": TOKEN, "require_token": True}
    assert (await ask(**settings)).status_code == 401
    assert (await ask(headers={"Host": "skills.example"} | BEARER, client=ELSEWHERE, **settings)).status_code == 200
    assert (await ask(headers={"Origin": "https://page.example"} | BEARER, **settings)).status_code == 403


@pytest.mark.parametrize("chunked", [False, True])
async def test_the_body_limit(chunked):
    async def chunks(size):
        for start in range(0, size, 4096):
            yield b" " * min(4096, size - start)

    at, over = [
        await ask("POST", BEARER, chunks(size) if chunked else b" " * size, token=TOKEN)
        for size in (MAX_BODY_BYTES, MAX_BODY_BYTES + 1)
    ]
    assert at.json() == MAX_BODY_BYTES
    assert over.status_code == 413 and "1 MB" in over.json()["error"]


def test_an_address_beyond_loopback_is_not_opened_without_a_token(monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it opened the port"))
    with pytest.raises(InputError, match="SKILLSEARCH_TOKEN"):
        Listener("0.0.0.0", 0)
