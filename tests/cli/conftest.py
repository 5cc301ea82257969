import pytest

from skillsearch.cli.main import main


@pytest.fixture
def cli(capsys, sample_skills):
    """Runs a command on `root`, by keyword unless `hybrid`. Returns its status, stdout and stderr."""

    def run(*arguments, root=sample_skills, hybrid=False):
        status = main([*map(str, arguments), *["--keyword"] * (not hybrid), "--root", str(root)])
        return status, *capsys.readouterr()

    return run
