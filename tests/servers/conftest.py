import shutil

import pytest


@pytest.fixture
def project(tmp_path, sample_skills, write_skill):
    """A repository with the sample skills, a hidden one and a fork-only one. No model may see PRIVATE."""
    root = tmp_path / "my project"
    (root / ".git").mkdir(parents=True)
    skills = shutil.copytree(sample_skills, root / ".claude" / "skills")
    write_skill(skills, "open-sluice", "PRIVATE Opens the sluice gate.", "PRIVATE", "disable-model-invocation: true")
    forked = write_skill(skills, "audit-kiln", "Audits a pottery kiln.", "PRIVATE kiln steps", "context: fork")
    (forked.parent / "notes.md").write_text("PRIVATE")
    (skills / "db-ops-sop" / ".env").write_text("PRIVATE")
    return root.resolve()


@pytest.fixture
def skills(project):
    return project / ".claude" / "skills"


@pytest.fixture
def no_model(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty-hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
