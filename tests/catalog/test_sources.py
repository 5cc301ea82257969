import base64
import json
import os
import shutil
import socket
import time

import pytest

from skillsearch import SkillCatalog, SkillsService, ToolRegistry
from skillsearch._util.paths import state_folder
from skillsearch.embedding.factory import open_embedder
from skillsearch.errors import CatalogError, NotFoundError
from skillsearch.skill import no_progress
from skillsearch.tools.corpus import corpus_tools
from tests.catalog.git_server import LOGIN, serving
from tests.catalog.repositories import files_in, skill_text


@pytest.fixture
def server(tmp_path, project, repository, monkeypatch):
    for name in ("public", "private"):
        repository(f"{name}/tools").skill(f"{name}-skill", f"A {name} way to bake bread.")
    monkeypatch.delenv("GIT_SSL_CAINFO", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(tmp_path) as made:
        project.git("config", "--global", "http.sslCAInfo", made.certificate)
        yield made


@pytest.fixture
def tools(catalog):
    return ToolRegistry(corpus_tools(catalog, allow_install=True))


def names(catalog, query, **options):
    return [hit["name"] for hit in catalog.search(query, **options)["results"]]


def test_list_sync_and_remove(catalog, upstream, repository, run):
    other = repository("other")
    other.skill("bread", "Bake bread.")
    catalog.add_source(str(other.path))
    before = catalog.list_sources()[0]
    other.skill("cake", "Bake a cake.")
    head = upstream.skill("docx", "Edit Word documents.")
    synced = catalog.sync_source("upstream")
    assert (synced["commit"], synced["skill_count"], synced["added"], synced["changed"]) == (head, 2, 1, 0)
    assert catalog.list_sources()[0] == before
    assert names(SkillCatalog(embedder=None), "docx") == names(catalog, "docx") == ["docx"]
    status, printed = run("source", "list")
    assert status == 0 and head[:10] in printed and synced["last_sync"] in printed
    catalog.remove_source(upstream.url)
    assert names(catalog, "docx") == []
    with pytest.raises(NotFoundError):
        catalog.sync_source("upstream")


def test_a_failed_sync_keeps_the_last_good_copy(catalog, upstream, run):
    before = catalog.list_sources()
    shutil.move(upstream.path, upstream.path.with_name("gone"))
    status, printed = run("source", "sync", "--keyword")
    assert status == 1 and "cannot fetch" in printed
    assert catalog.list_sources() == before
    assert catalog.install("pdf")["status"] == "installed"


def test_a_cleared_or_damaged_cache_is_made_again(catalog, upstream, own_home):
    shutil.rmtree(own_home / "cache")
    assert names(catalog, "pdf") == ["pdf"]
    shutil.rmtree(next((own_home / "cache").glob("sources/*/*/objects")))
    catalog.sync_sources()
    assert catalog.install("pdf")["status"] == "installed"


def test_a_source_that_fails_is_not_added(catalog, project, repository):
    empty = repository("empty")
    empty.commit({"README.md": "Nothing."})
    for url in (empty.url, f"{empty.url}-missing"):
        with pytest.raises((CatalogError, NotFoundError)):
            catalog.add_source(url)
    assert not (project.path / "skillsearch.lock").exists()


def test_github_spellings_through_the_users_own_config(catalog, project, repository, tmp_path):
    hub = repository("hub/anthropics/skills.git")
    hub.skill("pdf")
    hub.skill("copy", folder="plugins")
    hub.git("checkout", "-b", "release/v2")
    hub.skill("next")
    hub.git("checkout", "trunk")
    project.git("config", "--global", f"url.{(tmp_path / 'hub').as_uri()}/.insteadOf", "https://github.com/")
    assert catalog.add_source("anthropic")["skill_count"] == 1
    page = catalog.add_source("https://github.com/anthropics/skills/tree/release/v2/skills")
    assert (page["ref"], page["path"], page["skill_count"]) == ("release/v2", "skills", 2)
    assert catalog.install("anthropics/skills@copy")["source"] == "anthropics/skills"
    assert catalog.add_source("https://github.com/anthropics/skills.git")["name"] == "anthropics/skills"
    assert [source["trust"] for source in catalog.list_sources()] == ["trusted"] * 3


def test_local_folders(catalog, upstream, tmp_path, skills, write_skill):
    assert catalog.add_source(str(upstream.path / "skills"))["path"] == "skills"
    write_skill(tmp_path / "plain", "loose")
    catalog.install("../plain@loose")
    write_skill(tmp_path / "plain", "loose", body="Newer.")
    catalog.update("loose")
    assert "Newer." in (skills / "loose/SKILL.md").read_text()
    assert list(files_in(tmp_path / "plain")) == ["loose/SKILL.md"]


def test_skills_are_found_as_in_folders(catalog, repository):
    source = repository("layouts")
    found = ["a", "kinds/b", "a/skills/c", ".claude/skills/d", "skills/.curated/e"]
    passed_over = ["a/references/f", "node_modules/g", ".archive/h"]
    (source.path / "loop").symlink_to(".")
    source.commit({f"{path}/SKILL.md": skill_text(path[-1], "Tidy up.") for path in found + passed_over})
    source.commit({"broken/SKILL.md": "---\nname: broken\n"})
    assert "broken/SKILL.md" in catalog.add_source(source.url)["problems"][0]
    assert sorted(hit["path"] for hit in catalog.search("tidy", 20, 0)["results"]) == sorted(found)


def test_search_folds_copies_keeps_namesakes_and_marks_what_is_installed(catalog, upstream, repository):
    other = repository("other")
    copy = skill_text("pdf", "Merge PDF files.").replace("\n", "\r\n")
    other.commit({"copy/SKILL.md": copy, "own/SKILL.md": skill_text("pdf", "Sign PDF forms.")})
    catalog.add_source(other.url)
    with SkillsService(embedder=None) as service:
        assert service.skill_search("pdf")["results"] == []
        catalog.install("upstream@pdf")
        assert [hit["name"] for hit in service.skill_search("pdf")["results"]] == ["pdf"]
    hits = json.loads(json.dumps(catalog.search("pdf")))["results"]
    assert sorted((hit["name"], hit["id"], hit["installed"], hit["copies"]) for hit in hits) == [
        ("pdf", "other@./own", False, []),
        ("pdf", "upstream@pdf", True, ["other@./copy"]),
    ]
    with pytest.raises(CatalogError, match=r"other@\./copy, other@\./own, upstream@pdf"):
        catalog.install("pdf")


def test_a_sync_embeds_only_what_changed(project, upstream, model_cache):
    embedder, texts = open_embedder("default", model_cache, no_progress), []
    embed = embedder.embed_documents
    embedder.embed_documents = lambda batch: texts.extend(batch) or embed(batch)
    upstream.skill("pdf", "Sign forms.", folder="more")
    upstream.skill("bread", "Bake a sourdough loaf.")
    with SkillCatalog(project.path, embedder=embedder) as catalog:
        catalog.sync_sources()
        assert catalog.index_sources()["mode"] == "hybrid"
        assert sorted(text.partition(":")[0] for text in texts) == ["bread", "pdf", "pdf"]
        upstream.skill("bread", "Bake a rye loaf.")
        catalog.sync_sources()
        catalog.index_sources()
    assert len(texts) == 4
    with SkillCatalog(project.path, embedder=embedder) as catalog:
        result = catalog.search("how do I bake a loaf?")
    assert (result["mode"], result["results"][0]["name"]) == ("hybrid", "bread")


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


def test_the_tools_that_write_are_off_by_default(catalog):
    assert {spec.name: spec.metadata["read_only"] for spec in corpus_tools(catalog)} == {
        "search_skills": True,
        "list_skill_sources": True,
    }


def test_a_model_adds_only_https_and_cannot_install_from_it(server, catalog, tools, run, tmp_path, skills):
    url, folder = f"https://{server.host}/public/tools", tmp_path / "public/tools"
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
        (script := own_home / "ask").write_text(
            f'#!/bin/sh\ncase "$1" in User*) echo {user};; *) echo {password};; esac'
        )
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


def test_an_old_commit_is_restored_from_a_server_that_hands_out_only_tips(server, catalog, repository, clone):
    catalog.install(f"https://{server.host}/public/tools@public-skill")
    repository("public/tools").skill("public-skill", "Changed.")
    assert clone().pull_missing()["skills"][0]["status"] == "restored"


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
