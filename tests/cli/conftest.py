import pytest

from skillsearch.cli.main import main


@pytest.fixture
def cli(capsys, sample_skills):
    """Runs a command on `root`, by keyword unless `hybrid`. Returns its status, stdout and stderr."""

    def run(*arguments, root=sample_skills, hybrid=False):
        mode = [] if hybrid else ["--keyword"]
        status = main([*map(str, arguments), *mode, "--root", str(root)])
        return status, *capsys.readouterr()

    return run
