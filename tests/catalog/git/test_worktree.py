import pytest

from skillsearch.catalog.git.worktree import scratch_worktree
from skillsearch.errors import CatalogError


def test_an_untouched_worktree_is_removed(project):
    project.commit({"a.txt": "a"})
    with scratch_worktree(project.path) as worktree:
        assert (worktree.path / "a.txt").read_text() == "a"
    assert not worktree.kept
    assert not worktree.path.exists()
    assert len(project.git("worktree", "list").splitlines()) == 1


@pytest.mark.parametrize("change", ["a.txt", "new.txt", "ignored.log", "commit", "commit and leave"])
def test_a_changed_worktree_is_kept(project, change):
    head = project.commit({"a.txt": "a", ".gitignore": "*.log"})
    with pytest.raises(RuntimeError), scratch_worktree(project.path) as worktree:
        if change.startswith("commit"):
            project.git("-C", worktree.path, "commit", "--allow-empty", "-m", "Work")
        else:
            (worktree.path / change).write_text("changed")
        if change.endswith("leave"):
            project.git("-C", worktree.path, "checkout", head)
        raise RuntimeError
    assert worktree.kept
    assert worktree.path.is_dir()
    assert project.git("status", "--porcelain", "--ignored") == ""


def test_there_is_no_worktree_outside_git(tmp_path):
    with pytest.raises(CatalogError, match="not in a git repository"), scratch_worktree(tmp_path):
        pass
