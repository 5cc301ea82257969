"""The wheel, as a stranger gets it: built from the sdist, in a new environment outside the checkout, with no extra."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
import venv
import zipfile
from pathlib import Path, PurePosixPath

import pytest

REPOSITORY = Path(__file__).parent.parent
ADAPTER = "skillsearch/embedding/granite/adapter.npz"
MAX_BYTES = 8_000_000
UNWANTED = (".onnx", ".safetensors", ".npz", ".sqlite", ".pyc", "__pycache__", "_cache", ".hypothesis", ".venv")
COMMANDS = [
    ("mcp", ["mcp"]),
    ("mcp", ["mcp", "--http", "--port=0"]),
    ("mcp", ["setup", "claude-code"]),
    ("mcp", ["setup", "codex"]),
    ("http", ["serve", "--port=0"]),
    ("chroma", ["index", "--store=chroma"]),
    ("chroma", ["search", "--store=chroma", "slow database"]),
    ("chroma", ["index", "--store=chroma:http://127.0.0.1:0"]),
    ("openai", ["search", "--embedder=openai:any", "slow database"]),
    ("sentence-transformers", ["search", "--embedder=sentence-transformers:any", "slow database"]),
]
MODULES = [
    ("mcp", "servers.mcp.server"),
    ("http", "servers.http"),
    ("openai-agents", "integrations.openai_agents"),
    ("pydantic-ai", "integrations.pydantic_ai"),
    ("langchain", "integrations.langchain"),
    ("llamaindex", "integrations.llamaindex"),
    ("anthropic", "integrations.anthropic"),
    ("google-adk", "integrations.google_adk"),
    ("claude-agent-sdk", "integrations.claude_agent_sdk"),
]
MAIN_JOB = """
import json, sys
import skillsearch
with skillsearch.SkillAgent() as agent:
    agent.warmup(None)
    found = agent.tools.call_sync("skill_search", {"query": "blind people cannot buy from our shop"})
    skill = agent.service.skill_get(found["results"][0]["name"])
print(json.dumps({"file": skillsearch.__file__, "mode": found["mode"], "skill": skill, "modules": list(sys.modules)}))
"""


def run(*command, cwd, status=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, input="", capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, REPOSITORY, cwd=folder)
    return {kind: next(folder.glob(pattern)) for kind, pattern in (("wheel", "*.whl"), ("sdist", "*.tar.gz"))}


@pytest.fixture(scope="module")
def scripts(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    scripts = folder / ("Scripts" if os.name == "nt" else "bin")
    run(scripts / "python", "-m", "pip", "install", "--no-compile", built["wheel"], cwd=folder)
    return scripts


@pytest.fixture
def project(tmp_path, sample_skills, model_cache, monkeypatch):
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache / "installed"))
    shutil.copytree(sample_skills, tmp_path / ".claude" / "skills")
    return tmp_path


def test_the_archives_hold_the_package_and_the_adapter_and_no_other_weights_or_caches(built):
    with zipfile.ZipFile(built["wheel"]) as wheel, tarfile.open(built["sdist"]) as sdist:
        in_wheel = set(wheel.namelist())
        in_sdist = {name.partition("/")[2] for name in sdist.getnames()}
    code = {path.relative_to(REPOSITORY).as_posix() for path in (REPOSITORY / "skillsearch").rglob("*.py")}
    data = ["py.typed", "catalog/built_in/skill-creator/SKILL.md", "evaluation/ordinary_turns.txt"]
    data.append("catalog/built_in_earlier/81c7ec3cb3027db521d2f942b14e7c277689f568/SKILL.md")
    data += ["__init__.pyi", "loading/vague_words.txt", "sdk/scaffold.txt", "servers/http/docs_page.html"]
    data += ["tools/units.toml", "ranking/data/weights.json"]
    data += [f"ranking/data/{name}.txt" for name in ("clauses", "cues", "samples", "stop_words", "vocabulary")]
    package = code | {ADAPTER, *(f"skillsearch/{name}" for name in data)}
    assert {name for name in in_wheel if ".dist-info/" not in name} == package
    assert in_sdist >= package | {"LICENSE", "README.md", "tests/conftest.py"}
    assert [name for name in in_sdist if any(p.endswith(UNWANTED) for p in PurePosixPath(name).parts)] == [ADAPTER]
    assert max(archive.stat().st_size for archive in built.values()) < MAX_BYTES


def test_the_main_job_runs_without_torch_or_yaml(scripts, project):
    done = run(scripts / "python", "-W", "error", "-c", MAIN_JOB, cwd=project)
    answer = json.loads(done.stdout)
    assert Path(answer["file"]).is_relative_to(scripts.parent)
    assert (answer["mode"], answer["skill"]["name"]) == ("hybrid", "accessibility-audit")
    found = run(scripts / "skillsearch", "search", "--json", "how should I review a pull request?", cwd=project)
    assert (json.loads(found.stdout)["mode"], json.loads(found.stdout)["results"][0]["name"]) == (
        "hybrid",
        "code-review",
    )
    # The first run may download the model, and the hub's client reads YAML.
    again = json.loads(run(scripts / "python", "-c", MAIN_JOB, cwd=project).stdout)
    assert "torch" not in answer["modules"]
    assert not {"torch", "yaml"} & set(again["modules"])


def test_the_built_in_skill_installs(scripts, project):
    run(scripts / "skillsearch", "install", "skill-creator", cwd=project)
    assert run(scripts / "skillsearch", "get", "skill-creator", cwd=project).stdout.startswith("name: skill-creator")


@pytest.mark.parametrize(("extra", "arguments"), COMMANDS, ids=[" ".join(arguments) for _, arguments in COMMANDS])
def test_a_command_names_its_missing_extra_in_one_line(scripts, project, extra, arguments):
    (line,) = run(scripts / "skillsearch", *arguments, cwd=project, status=1).stderr.splitlines()
    assert f'pip install ".[{extra}]"' in line


@pytest.mark.parametrize(("extra", "module"), MODULES)
def test_an_import_names_its_missing_extra(scripts, project, extra, module):
    last = run(scripts / "python", "-c", f"import skillsearch.{module}", cwd=project, status=1).stderr.splitlines()[-1]
    assert last.startswith("skillsearch.errors.MissingExtraError") and f'pip install ".[{extra}]"' in last


def test_every_extra_is_tried_here():
    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    assert {extra for extra, _ in COMMANDS + MODULES} == set(extras) - {
        "dev",
        "deepagents",
    }  # LangChain's module
