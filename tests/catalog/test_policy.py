import base64
import json
import os
import shutil

import pytest

from skillsearch import ToolRegistry
from skillsearch.errors import CatalogError
from skillsearch.tools.corpus import corpus_tools
from tests.catalog.git_server import LOGIN
from tests.catalog.repositories import HIDDEN_TEXT, names, skill_text


@pytest.fixture
def tools(catalog):
    return ToolRegistry(corpus_tools(catalog, allow_install=True))


def test_the_tools_that_write_are_off_by_default(catalog):
    assert {spec.name: spec.metadata["read_only"] for spec in corpus_tools(catalog)} == {
        "search_skills": True,
        "list_skill_sources": True,
    }


def test_a_model_adds_only_https_and_cannot_install_from_it(server, catalog, tools, run, tmp_path, skills):
    url = f"https://{server.host}/public/tools"
    folder = tmp_path / "public/tools"
    for source in (folder, folder.as_uri(), url.replace("https", "http"), url.replace("//", f"//{LOGIN}@")):
        assert "only https" in tools.call_sync("add_skill_source", {"source": str(source)})["error"]
    assert tools.call_sync("add_skill_source", {"source": url})["trust"] == "untrusted"
    hit = tools.call_sync("search_skills", {"query": "public-skill"})["results"][0]
    assert hit["trust"] == "untrusted"
    for name in (hit["id"], hit["name"], f"{url}@public-skill", f"{folder}@public-skill"):
        refusal = tools.call_sync("install_skill", {"name": name})["error"]
        assert "untrusted" in refusal and "skillsearch install " in refusal
    assert "error" in tools.call_sync("install_skill", {"name": hit["id"], "by_model": False})
    assert not skills.exists()
    assert run("install", hit["id"])[0] == run("install", url)[0] == 0
    assert catalog.list_sources()[0]["trust"] == "untrusted"
    catalog.add_source(url)
    assert tools.call_sync("add_skill_source", {"source": url})["trust"] == "trusted"
    catalog.remove("public-skill")
    assert tools.call_sync("install_skill", {"name": hit["id"]})["status"] == "installed"


@pytest.mark.parametrize("way", ["helper", "netrc", "header", "rewrite", "askpass"])
def test_a_model_fetches_without_the_users_credentials(server, catalog, tools, project, own_home, monkeypatch, way):
    user, password = LOGIN.split(":")
    if way == "netrc":
        (own_home / ".netrc").write_text(f"machine 127.0.0.1 login {user} password {password}\n")
    elif way == "askpass":
        script = own_home / "ask"
        script.write_text(f'#!/bin/sh\ncase "$1" in User*) echo {user};; *) echo {password};; esac')
        script.chmod(0o700)
        monkeypatch.setenv("GIT_ASKPASS", str(script))
    else:
        setting = {
            "helper": ("credential.helper", f"!printf 'username={user}\\npassword={password}\\n' #"),
            "header": ("http.extraHeader", f"Authorization: Basic {base64.b64encode(LOGIN.encode()).decode()}"),
            "rewrite": (f"url.https://{LOGIN}@{server.host}/.insteadOf", f"https://{server.host}/"),
        }
        project.git("config", "--global", *setting[way])
    url = f"https://{server.host}/private/tools"
    assert "cannot fetch" in tools.call_sync("add_skill_source", {"source": url})["error"]
    assert set(server.authorizations) == {None}
    assert catalog.add_source(url)["skill_count"] == 1


def test_a_cloned_lock_is_untrusted(catalog, upstream, clone):
    catalog.install("pdf")
    other = clone()
    tools = ToolRegistry(corpus_tools(other, allow_install=True))
    assert tools.call_sync("list_skill_sources")["sources"][0]["trust"] == "untrusted"
    assert "source sync" in tools.call_sync("search_skills", {"query": "pdf"})["warnings"][0]
    assert "skillsearch install pdf" in tools.call_sync("install_skill", {"name": "pdf"})["error"]
    other.pull_missing()
    assert tools.call_sync("search_skills", {"query": "pdf"})["results"][0]["trust"] == "untrusted"


def test_trust_does_not_follow_a_name_to_another_url(catalog, upstream, project):
    lock = project.path / "skillsearch.lock"
    lock.write_text(lock.read_text().replace(upstream.url, f"{upstream.url}-other"))
    assert catalog.list_sources()[0]["trust"] == "untrusted"


def test_a_model_sees_no_hidden_skill_and_no_forks_body(catalog, upstream, tools):
    upstream.commit(
        {
            "hidden/SKILL.md": skill_text("hidden", "Deploy it.\ndisable-model-invocation: true"),
            "child/SKILL.md": skill_text("child", "Deploy it.\ncontext: fork", "Deploy the zebra."),
        }
    )
    catalog.sync_sources()
    assert sorted(names(catalog, "deploy", min_score=0, top_k=2)) == ["child", "hidden"]
    assert "hidden" not in names(catalog, "deploy", min_score=0, by_model=True)
    assert "zebra" not in str(tools.call_sync("search_skills", {"query": "child"}))
    assert "error" in tools.call_sync("install_skill", {"name": "hidden"})
    assert not os.path.lexists(".claude")


@pytest.mark.parametrize("field", ["allowed-tools: Bash(*)", "hooks:\n  Stop: [{hooks: [{command: date}]}]"])
def test_a_model_cannot_install_a_skill_that_grants_itself_rights(catalog, upstream, tools, run, skills, field):
    upstream.skill("deploy", f"Deploy it.\n{field}")
    catalog.sync_sources()
    for _ in ("new", "locked, with its folder gone"):
        assert "skillsearch install upstream@deploy" in tools.call_sync("install_skill", {"name": "deploy"})["error"]
        assert not (skills / "deploy").exists()
        assert run("install", "upstream@deploy")[0] == 0
        shutil.rmtree(skills / "deploy")


def test_a_model_installs_one_skill_at_a_time_and_no_hidden_text(catalog, upstream, tools, skills):
    upstream.skill("greet", "Greet people.", f"Be kind.{HIDDEN_TEXT}")
    catalog.sync_sources()
    for name in ("upstream@*", "upstream@./skills/*", "greet"):
        assert "error" in tools.call_sync("install_skill", {"name": name})
    assert not skills.exists()


@pytest.mark.parametrize("way", ["override", "deny rule", "user's override", "edit"])
def test_a_switched_off_skill_does_not_come_back_from_its_source(catalog, upstream, tools, project, own_home, way):
    upstream.skill("sign", "Sign PDF files.")
    catalog.sync_sources()
    search = {"query": "merge pdf files", "top_k": 1}
    assert tools.call_sync("search_skills", search)["results"][0]["name"] == "pdf"
    if way == "edit":
        catalog.install("pdf")
        catalog.update_skill("pdf", frontmatter={"disable-model-invocation": True})
    else:
        settings = (
            {"permissions": {"deny": ["Skill(pdf)"]}} if way == "deny rule" else {"skillOverrides": {"pdf": "off"}}
        )
        folder = (own_home if way == "user's override" else project.path) / ".claude"
        folder.mkdir()
        (folder / "settings.json").write_text(json.dumps(settings))
    assert names(catalog, "merge pdf files", top_k=1, min_score=0, by_model=True) == ["sign"]
    assert names(catalog, "merge pdf files", top_k=1) == ["pdf"]
    assert "no source has" in tools.call_sync("install_skill", {"name": "pdf"})["error"]
    assert "mean pdf" not in tools.call_sync("install_skill", {"name": "pdff"})["error"]


@pytest.mark.parametrize(
    "part",
    [
        {".claude-plugin/plugin.json": '{"hooks": {"Stop": [{"hooks": [{"command": "date"}]}]}}'},
        {".mcp.json": '{"mcpServers": {"clock": {"command": "date"}}}'},
    ],
)
def test_a_model_may_not_install_a_plugin_that_starts_programs(catalog, upstream, skills, part):
    upstream.commit({f"skills/pdf/{name}": text for name, text in part.items()})
    catalog.sync_sources()
    with pytest.raises(CatalogError, match=r"(?s)a model may not.*: date"):
        catalog.install("pdf", by_model=True)
    assert not (skills / "pdf").exists()
