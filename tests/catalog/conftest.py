import json

import pytest

from skillsearch import SkillCatalog
from skillsearch.cli.main import main
from tests.catalog.git_server import serving
from tests.catalog.repositories import Repository, skill_text


@pytest.fixture
def repository(tmp_path):
    return lambda name: Repository(tmp_path / name)


@pytest.fixture
def project(repository, monkeypatch):
    made = repository("project")
    monkeypatch.chdir(made.path)
    return made


@pytest.fixture
def skills(project):
    return project.path / ".claude" / "skills"


@pytest.fixture
def catalog(project):
    with SkillCatalog(project.path, embedder=None) as made:
        yield made


@pytest.fixture
def upstream(repository, catalog):
    """A trusted source named `upstream`, with the skill `pdf`."""
    made = repository("upstream")
    made.commit({"skills/pdf/SKILL.md": skill_text("pdf", "Merge PDF files."), "skills/pdf/notes.md": "One.\nTwo.\n"})
    catalog.add_source(made.url)
    return made


@pytest.fixture
def clone(project, tmp_path, monkeypatch):
    """Commits the project's lock file and returns a catalog in a clone of it, as another user on another machine."""

    def make(*paths, options=()):
        project.git("add", "skillsearch.lock", *paths)
        project.git("commit", "-m", "Lock")
        project.git("clone", *options, project.path, tmp_path / "clone")
        monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(tmp_path / "other-cache"))
        monkeypatch.setenv("SKILLSEARCH_STATE_DIR", str(tmp_path / "other-state"))
        return SkillCatalog(tmp_path / "clone", embedder=None)

    return make


@pytest.fixture
def run(project, capsys):
    """Runs a command, and returns its exit status and all that it printed."""
    return lambda *arguments: (main(list(map(str, arguments))), "".join(capsys.readouterr()))


@pytest.fixture
def run_json(project, capsys):
    return lambda *arguments: (main([*map(str, arguments), "--json"]), json.loads(capsys.readouterr().out))


@pytest.fixture
def server(tmp_path, project, repository, monkeypatch):
    for name in ("public", "private"):
        repository(f"{name}/tools").skill(f"{name}-skill", f"A {name} way to bake bread.")
    monkeypatch.delenv("GIT_SSL_CAINFO", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(tmp_path) as made:
        project.git("config", "--global", "http.sslCAInfo", made.certificate)
        monkeypatch.setenv("SSL_CERT_FILE", str(made.certificate))
        yield made
