import errno
import logging
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch._util import arrays
from skillsearch._util.arrays import UnmappedFile, arrays_in_memory, open_arrays, publish_arrays, publish_or_keep


@given(st.data())
def test_an_array_file_with_any_damage_reads_as_absent(data):
    with tempfile.TemporaryDirectory() as folder:
        publish_arrays(Path(folder), 1, {"numbers": [np.arange(3), np.arange(4)]}, {"note": "kept"})
        assert open_arrays(Path(folder), 1).arrays["numbers"].tolist() == [0, 1, 2, 0, 1, 2, 3]
        assert open_arrays(Path(folder), 2) is None
        (path,) = Path(folder).iterdir()
        content = bytearray(path.read_bytes())
        at = data.draw(st.integers(0, len(content) - 1))
        content[at:] = data.draw(st.sampled_from([b"", bytes([content[at] ^ 1]) + content[at + 1 :]]))
        path.write_bytes(content)
        assert open_arrays(Path(folder), 1) is None


@pytest.mark.parametrize("rows", [0, 5, 100_000])
def test_a_slice_is_the_same_however_the_file_is_held(tmp_path, rows):
    table = np.arange(3 * rows).reshape(rows, 3)
    contents = {"before": np.ones(3, np.uint8), "table": lambda: np.array_split(table, 4)}
    mapped = publish_arrays(tmp_path, 1, contents, {})
    for file in (mapped, arrays_in_memory(1, contents, {}), UnmappedFile(next(tmp_path.iterdir()))):
        np.testing.assert_array_equal(file.slice("table"), table)
        np.testing.assert_array_equal(file.slice("table", rows // 3, rows // 2), table[rows // 3 : rows // 2])


def test_damage_to_a_large_file_is_found_though_its_times_are_kept(tmp_path):
    publish_arrays(tmp_path, 1, {"numbers": np.arange(2 << 20)}, {})
    (path,) = tmp_path.iterdir()
    status = path.stat()
    with path.open("r+b") as file:
        file.write(b"!")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert open_arrays(tmp_path, 1) is None


@pytest.mark.parametrize(("code", "advice"), [(errno.ENOSPC, "Free some space"), (errno.EROFS, "index --shared")])
def test_what_cannot_be_written_is_kept_with_one_warning_that_fits_the_cause(
    tmp_path, monkeypatch, caplog, code, advice
):
    def refuse(*arguments, **options):
        raise OSError(code, f"refused at {tmp_path}")

    monkeypatch.setattr(arrays, "write_atomically", refuse)
    with caplog.at_level(logging.WARNING):
        for _ in range(2):
            assert publish_or_keep(tmp_path, 1, {"numbers": np.arange(3)}, {}).arrays["numbers"].tolist() == [0, 1, 2]
    assert [advice in message for message in caplog.messages] == [True]
