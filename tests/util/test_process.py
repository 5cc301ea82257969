import os
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from skillsearch._util.process import core_slot, map_on_threads, usable_cores

FORK_DURING_A_CALL = """
import os, threading, time, types
from skillsearch._util import process
from skillsearch._util.process import PerProcess, native_call

entered = threading.Event()
fork_waits = threading.Event()
steps = []
pid = PerProcess(os.getpid)
process.time = types.SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: fork_waits.set())

def call():
    with native_call():
        entered.set()
        assert fork_waits.wait(60)
        with native_call():
            steps.append("nested")
        for _ in range(2):  # the first may be from a look that the fork took before the nested call ended
            fork_waits.clear()
            assert fork_waits.wait(60)
        steps.append("done")

pid.get()
threading.Thread(target=call).start()
entered.wait()
if os.fork():
    os.wait()
else:
    with native_call():
        print(*steps, pid.get() == os.getpid())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform does not fork")
def test_a_fork_waits_for_a_native_call_and_the_child_makes_its_own_values():
    assert subprocess.check_output([sys.executable, "-c", FORK_DURING_A_CALL], text=True) == "nested done True\n"


def test_threads_keep_the_order_and_pass_an_error_on():
    assert map_on_threads(str, range(100), 3) == list(map(str, range(100)))
    with pytest.raises(ZeroDivisionError):
        map_on_threads(lambda number: 1 / number, [2, 1, 0, 3], 2)


def test_only_a_few_threads_hold_a_core_slot_and_an_error_frees_it():
    inside = []
    most = []

    def work(number):
        with suppress(ValueError), core_slot():
            inside.append(number)
            most.append(len(inside))
            time.sleep(0.002)
            inside.remove(number)
            raise ValueError

    map_on_threads(work, range(200), 50)
    assert len(most) == 200 and max(most) <= usable_cores() + 1
