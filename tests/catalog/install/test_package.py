import json
import os
import shutil

import pytest

from skillsearch.catalog.install.package import PackageReader
from skillsearch.catalog.sources.manager import Sources
from skillsearch.errors import CatalogError
from tests.catalog.repositories import files_in, lock_of, skill_text


def test_the_whole_folder_comes_with_licences_and_links_as_files(catalog, upstream, skills, tmp_path):
    folder = upstream.path / "skills/pdf"
    (tmp_path / "private.txt").write_text("Private.")
    links = {"in.md": "../../shared/a.md", "shared": "../../shared", "up": "..", "self": "self", "gone": "nowhere"}
    links |= {"out": "../../../private.txt", "absolute": tmp_path / "private.txt", "config": "../../.git/config"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    (folder / "run.sh").touch(0o755)
    own = {"LICENSE": "Own.", "PROVENANCE.txt": "Theirs.", "image.bin": b"\0\r\n", ".gitattributes": "* export-ignore"}
    upstream.commit({"LICENSE": "Root.", "NOTICE.md": "Notice.", "shared/a.md": "Shared."})
    head = upstream.commit({f"skills/pdf/{name}": content for name, content in own.items()})
    catalog.sync_sources()
    warnings = catalog.install("pdf")["warnings"]
    skipped = sorted(warning.split()[1] for warning in warnings)
    assert skipped == ["absolute:", "config:", "gone:", "out:", "self:", "up:"]
    files = files_in(skills / "pdf")
    assert head.encode() in files.pop("PROVENANCE.txt")
    assert {name: data for name, data in files.items() if name not in ("SKILL.md", "notes.md", ".gitattributes")} == {
        "LICENSE": b"Own.",
        "upstream-LICENSE": b"Root.",
        "NOTICE.md": b"Notice.",
        "upstream-PROVENANCE.txt": b"Theirs.",
        "image.bin": b"\0\r\n",
        "in.md": b"Shared.",
        "shared/a.md": b"Shared.",
        "run.sh": b"",
    }
    assert not any(path.is_symlink() for path in skills.rglob("*"))
    executable = [path.name for path in (skills / "pdf").iterdir() if path.is_file() and os.access(path, os.X_OK)]
    assert executable == ["run.sh"]


def test_names_in_a_source_stay_inside_the_folder(catalog, repository, project, skills):
    source = repository("odd")

    def tree(*entries):
        return source.git("mktree", stdin="".join(f"{entry}\n" for entry in entries).encode())

    blob = source.git("hash-object", "-w", "--stdin", stdin=skill_text("../../escape").encode())
    inner = tree(f"100644 blob {blob}\tfile")
    odd = [f"040000 tree {inner}\t{name}" for name in ("..", ".GIT", "..\\up")]
    skill = tree(f"100644 blob {blob}\tSKILL.md", *odd)
    source.git("update-ref", "HEAD", source.git("commit-tree", "-m", "Odd", tree(f"040000 tree {skill}\tOdd One")))
    assert len(catalog.install(source.url)["warnings"]) == 3
    assert sorted(files_in(project.path / ".claude")) == ["skills/odd-one/PROVENANCE.txt", "skills/odd-one/SKILL.md"]


@pytest.mark.parametrize(
    "files", [{"big.bin": 51 << 20}, {f"many/{n}": 1 for n in range(2000)}], ids=["bytes", "files"]
)
def test_a_skill_over_a_limit_is_refused(catalog, upstream, project, files):
    upstream.commit({f"skills/pdf/{name}": bytes(size) for name, size in files.items()})
    catalog.sync_sources()
    with pytest.raises(CatalogError, match="50 MB or 2,000 files"):
        catalog.install("pdf")
    assert not (project.path / ".claude").exists() and not lock_of(project)["skills"]


def test_a_version_whose_commit_is_gone_is_restored_from_the_same_files(
    catalog, tmp_path, own_home, write_skill, skills
):
    for name in ("bread", "jam"):
        write_skill(tmp_path / "shelf", name)
    catalog.install_many([f"{tmp_path / 'shelf'}@*"])
    before = files_in(skills / "bread"), catalog.project.lock_path.read_bytes()
    write_skill(tmp_path / "shelf", "jam", "Newer.")
    shutil.rmtree(own_home / "cache")
    shutil.rmtree(skills)
    bread, jam = catalog.pull_missing()["skills"]
    assert bread["status"] == "restored" and "does not have the commit" in jam["error"]
    assert (files_in(skills / "bread"), catalog.project.lock_path.read_bytes()) == before


# Oldest first. Before you edit a released version, copy it to catalog/built_in_earlier/VERSION/.
SKILL_CREATOR_VERSIONS = ["81c7ec3cb3027db521d2f942b14e7c277689f568", "19992a1ac8280792fe65b8b882c5415fefe91da5"]


@pytest.mark.parametrize("version", SKILL_CREATOR_VERSIONS)
def test_each_released_built_in_skill_restores_and_updates(catalog, project, skills, version):
    entry = PackageReader(Sources(catalog.project)).read(None, version, "skill-creator").entry
    assert entry.commit == version
    lock = json.dumps({"version": 1, "skills": {"skill-creator": vars(entry)}})
    catalog.project.lock_path.write_text(lock)
    assert catalog.pull_missing()["ok"] and catalog.verify()["ok"] and catalog.project.lock_path.read_text() == lock
    skill = skills / "skill-creator/SKILL.md"
    skill.write_text(skill.read_text().replace("# Write a skill", "# Mine"))
    assert catalog.update()["ok"] and "# Mine" in skill.read_text() and "--why" in skill.read_text()
    assert lock_of(project)["skills"]["skill-creator"]["commit"] == SKILL_CREATOR_VERSIONS[-1]
