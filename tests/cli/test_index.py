import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from skillsearch.cli import index
from skillsearch.cli.main import main

PAGE = (Path(__file__).parents[2] / "docs" / "deploying.md").read_text("utf-8")
NO_NETWORK = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(70))
"""
TENANTS = """
import re, sys
from pathlib import Path
from skillsearch import SkillsService

services = []
for root in sorted(Path("tenants").iterdir()):
    service = SkillsService(root, require_hybrid=True)
    services.append(service)
    service.warmup(timeout=None)
    found = service.skill_search("herd the animals", min_score=0)["results"]
    assert {hit["name"].partition("-")[0] for hit in found} == {root.name}
    print(re.search(r"VmRSS:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it stands for a Linux container")


def skillsearch(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "skillsearch", *arguments], capture_output=True, text=True, **options)


@pytest.mark.parametrize("skills", [0, 1])
def test_it_fails_without_the_model_unless_keywords_are_asked_for(tmp_path, write_skill, monkeypatch, skills):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    root = tmp_path / "skills"
    root.mkdir()
    for number in range(skills):
        write_skill(root, f"skill-{number}")
    failed = skillsearch("index", "--root", root)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "cannot download" in failed.stderr
    assert skillsearch("index", "--root", root, "--keyword").returncode == 0


def test_on_windows_a_background_run_gets_no_window_and_is_not_detached(monkeypatch):
    flags = []
    monkeypatch.setattr(subprocess, "CREATE_NO_WINDOW", 0x08000000, raising=False)
    monkeypatch.setattr(subprocess, "DETACHED_PROCESS", 0x8, raising=False)
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **options: flags.append(options["creationflags"]) or Mock())
    index.run_detached(["index"])
    assert flags == [0x08000000]


@linux_only
def test_sharing_leaves_other_indexes_private(tmp_path, write_skill, own_home):
    write_skill(tmp_path / "secret", "secret")
    write_skill(tmp_path / "public", "public")
    assert main(["index", "--keyword", "--root", str(tmp_path / "secret")]) == 0
    [secret] = (own_home / "cache" / "indexes").iterdir()
    assert main(["index", "--keyword", "--shared", "--root", str(tmp_path / "public")]) == 0
    modes = {folder == secret: folder.stat().st_mode & 0o777 for folder in secret.parent.iterdir()}
    assert modes == {True: 0o700, False: 0o755}


def test_one_of_a_kind_is_counted_in_the_singular(tmp_path, write_skill, capsys):
    root = tmp_path / "skills"
    write_skill(root, "sound")
    (root / "broken").mkdir()
    (root / "broken" / "SKILL.md").write_text("---\nname: broken\n")
    assert main(["index", "--keyword", "--root", str(root)]) == 0
    assert capsys.readouterr().out.splitlines()[-1] == "1 problem, 0 warnings; see: skillsearch check"


def test_sharing_fails_if_nothing_could_be_stored(tmp_path, write_skill, own_home, capsys):
    write_skill(tmp_path, "skill")
    (own_home / "cache").mkdir()
    (own_home / "cache" / "indexes").touch()
    assert main(["index", "--keyword", "--shared", "--root", str(tmp_path)]) == 1
    assert "could not be stored" in capsys.readouterr().err


@pytest.fixture
def image(tmp_path, sample_skills, monkeypatch):
    """Runs the page's build step, and copies the result into place as unpacking a layer would."""
    image = tmp_path / "image"
    shutil.copytree(sample_skills, image / "app" / ".claude" / "skills")
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(image) + re.search("SKILLSEARCH_CACHE_DIR=(.*)", PAGE)[1])
    built = skillsearch(*shlex.split(re.search("^RUN .* skillsearch (.*)", PAGE, re.MULTILINE)[1]), cwd=image / "app")
    assert built.returncode == 0, built.stderr
    shutil.copytree(image.rename(tmp_path / "layer"), image)
    shutil.rmtree(tmp_path / "layer")
    for name in ("HOME", "TMPDIR", "HF_HUB_CACHE", "SKILLSEARCH_STATE_DIR"):
        monkeypatch.setenv(name, str(image / "absent"))
    yield image
    subprocess.run(["chmod", "-R", "u+rwX", image], check=True)


def run_as_another_user(image, program):
    """Nothing in the image can be written, and only what is open to all can be read."""
    for path in sorted([image, *image.rglob("*")], reverse=True):
        path.chmod((path.stat().st_mode & 0o5) * 0o111)
        if os.getuid() == 0:
            os.chown(path, 10001, 10001)
    without_privileges = ["setpriv", "--bounding-set=-all"] if os.getuid() == 0 else []
    command = [*without_privileges, sys.executable, "-c", NO_NETWORK + program]
    return subprocess.run(command, cwd=image / "app", capture_output=True, text=True)


@linux_only
def test_the_pages_image_starts_in_hybrid_mode_offline_read_only_and_as_another_user(image, write_skill):
    program = re.search("```python\n(.*?)```", PAGE, re.DOTALL)[1]
    done = run_as_another_user(image, program)
    assert (done.returncode, done.stdout, done.stderr) == (0, "hybrid\n", "")

    skills = image / "app" / ".claude" / "skills"
    skills.chmod(0o755)
    write_skill(skills, "mounted-later", "Herds zebras.")
    done = run_as_another_user(image, program + "print(service.skill_search('round up striped horses')['results'][0])")
    assert "hybrid\n{'name': 'mounted-later'" in done.stdout
    assert done.stderr.count("--shared") == 1
    assert "space" not in done.stderr


@linux_only
@pytest.mark.usefixtures("sample_services")
def test_ten_more_tenants_cost_under_20_mb(tmp_path, write_skill, model_cache, monkeypatch):
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    for tenant in "abcdefghijk":
        for animal in ("zebras", "llamas", "goats", "geese", "yaks"):
            write_skill(tmp_path / "tenants" / tenant, f"{tenant}-{animal}", f"Herds {animal}.")
    kilobytes = subprocess.check_output([sys.executable, "-c", TENANTS], cwd=tmp_path).split()
    assert int(kilobytes[-1]) - int(kilobytes[0]) < 20_000
