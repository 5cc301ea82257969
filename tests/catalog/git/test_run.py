import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from skillsearch._util.paths import state_folder
from skillsearch.catalog.git.run import find_git, redact
from skillsearch.errors import CatalogError
from tests.catalog.git_server import LOGIN
from tests.catalog.repositories import files_in


def test_a_silent_server_times_out(catalog, monkeypatch):
    monkeypatch.setenv("SKILLSEARCH_GIT_TIMEOUT", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    started = time.monotonic()
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(CatalogError, match="timed out"):
        catalog.add_source(f"http://127.0.0.1:{silent.getsockname()[1]}/tools")
    assert time.monotonic() - started < 20


def test_a_git_hooks_environment_does_not_turn_us_on_the_project(catalog, upstream, project, monkeypatch):
    before = files_in(project.path / ".git")
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(project.path / ".git/objects"))
    upstream_head = catalog.sync_source("upstream")["commit"]
    assert upstream_head and files_in(project.path / ".git") == before


def test_credentials_work_and_are_never_shown(server, project, run, own_home):
    outputs = [
        run("source", "add", f"https://{server.host}/private/tools", "--keyword"),
        run("source", "add", f"https://{LOGIN}@{server.host}/private/missing", "--keyword"),
        run("source", "add", f"https://{LOGIN}@{server.host}/private/tools", "--keyword", "--json"),
        run("source", "sync", "--keyword"),
        run("install", "private-skill"),
    ]
    assert [status for status, _ in outputs] == [1, 1, 0, 0, 0]
    assert "s3cret" not in str([outputs, files_in(project.path), files_in(own_home / "cache")])
    assert run("source", "remove", "private/tools")[0] == 0
    assert "s3cret" not in str(files_in(state_folder()))


def test_git_ends_with_the_command(project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/r"
        command = [sys.executable, "-m", "skillsearch", "source", "add", url]
        with (
            subprocess.Popen(command, env=os.environ | {"no_proxy": "127.0.0.1"}) as process,
            silent.accept()[0] as git,
        ):
            git.recv(10_000)
            process.terminate()
            git.settimeout(20)  # git itself gives up on a silent server after 30 s
            assert git.recv(10_000) == b""


def test_git_is_never_taken_from_the_working_folder(project, monkeypatch):
    real = find_git()
    (project.path / "git").touch(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join(["", ".", os.environ["PATH"]]))
    assert find_git() == real and Path(real).is_absolute()
    monkeypatch.setenv("PATH", ".")
    with pytest.raises(CatalogError, match="git was not found"):
        find_git()


@pytest.mark.parametrize("login", ["s3cret-token", "s3cret-token:", "s3cret-token:x-oauth-basic", "me:s3cret%2Dtoken"])
def test_no_part_of_a_login_is_shown(server, run, login):
    assert redact("the name s3cret-token is unknown", login) == "the name *** is unknown"
    url = f"https://{login}@{server.host}"
    for typed in (f"{url}/private/tools", url, f"{url}/private/tools#v1@pdf", url.replace("//", "/")):
        for command in (["source", "add"], ["source", "remove"], ["source", "sync"], ["install"], ["remove"]):
            status, printed = run(*command, typed, "--keyword")
            assert status == 1 and "s3cret" not in printed
