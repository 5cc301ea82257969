import errno
import os
import stat

from skillsearch._util.files import remove_tree


def test_read_only_files_are_removed_as_on_windows(tmp_path, monkeypatch):
    unlink = os.unlink

    def unlink_if_writable(path, *, dir_fd=None):
        if not os.stat(path, dir_fd=dir_fd).st_mode & stat.S_IWUSR:
            raise PermissionError(errno.EACCES, "Access is denied")
        unlink(path, dir_fd=dir_fd)

    (tmp_path / "mirror/objects").mkdir(parents=True)
    (tmp_path / "mirror/objects/pack").touch(0o444)
    (tmp_path / "outside").touch(0o444)
    (tmp_path / "mirror/link").symlink_to(tmp_path)
    monkeypatch.setattr(os, "unlink", unlink_if_writable)
    remove_tree(tmp_path / "mirror")
    assert [(path.name, stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.iterdir()] == [("outside", 0o444)]
