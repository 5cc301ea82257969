"""Running the commands as a host does."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

COMMAND = [sys.executable, "-m", "skillsearch"]
TOKEN = "a-long-secret"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def run(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, timeout=120, **options)


@contextmanager
def listening(*arguments, cwd, token=None):
    """The URL of a server on a free loopback port."""
    env = os.environ | ({"SKILLSEARCH_TOKEN": token} if token else {})
    with subprocess.Popen([*COMMAND, *arguments, "--port=0"], cwd=cwd, env=env, stderr=subprocess.PIPE) as server:
        try:
            for line in server.stderr:
                url = re.search(r"http://[^\s;]+", line.decode())
                if url:
                    break
            assert url, "the server did not start"
            yield url[0]
        finally:
            server.terminate()
            log = server.communicate(timeout=30)[1].decode()
    assert "Traceback" not in log, log


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
