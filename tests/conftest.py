import os
from pathlib import Path

import pytest
from huggingface_hub import constants as hub
from hypothesis import HealthCheck, settings

from skillsearch import SkillsService

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """Keep every test, and the processes that it starts, away from the user's skills, cache and state."""
    home = tmp_path_factory.mktemp("home")
    own = [name for name in os.environ if name.startswith("SKILLSEARCH_")]
    for name in [*own, "CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "XDG_CONFIG_HOME"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HUB_CACHE", hub.HF_HUB_CACHE)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(home / "cache"))
    monkeypatch.setenv("SKILLSEARCH_STATE_DIR", str(home / "state"))
    return home


@pytest.fixture(scope="session")
def sample_skills():
    """The folder of realistic skills. Read only."""
    return FIXTURES / "skills"


@pytest.fixture(scope="session")
def model_cache(tmp_path_factory):
    """A cache folder for the whole run, so that the default encoder is built once."""
    return tmp_path_factory.mktemp("model-cache")


@pytest.fixture(scope="session")
def write_skill():
    def write(root, name, description="Does one thing.", body="Follow the steps.", frontmatter=""):
        path = Path(root) / name / "SKILL.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        text = f"---\nname: {path.parent.name}\ndescription: {description}\n{frontmatter}\n---\n\n{body}\n"
        path.write_bytes(text.encode())
        return path

    return write


@pytest.fixture
def keyword_service(tmp_path):
    """A keyword-only service over the empty folder `tmp_path / "skills"`."""
    (tmp_path / "skills").mkdir()
    with SkillsService(tmp_path / "skills", embedder=None) as service:
        yield service


@pytest.fixture(scope="session")
def sample_services(sample_skills, model_cache):
    """The sample skills in each mode, loaded."""
    with (
        SkillsService(sample_skills, model_cache) as hybrid,
        SkillsService(sample_skills, model_cache, embedder=None) as keyword,
    ):
        assert hybrid.load().mode == "hybrid"
        keyword.load()
        yield {"hybrid": hybrid, "keyword": keyword}
