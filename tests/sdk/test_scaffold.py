import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from skillsearch.sdk import get_registry, scaffold_agent


def test_a_scaffold_runs(project):
    source = scaffold_agent("天气 2", 'Say """hi""" {x} \\', ["it's"])
    assert all(f"\n@{decorator}(" in source for decorator in ("tool", "agent", "hook"))
    (project / "made.py").write_text(source, "utf-8")
    assert subprocess.check_output([sys.executable, "made.py", "a b", "c"], text=True) == "Words in the message: 3\n"


AWKWARD = st.text(st.sampled_from("'\"\\{}#a9 -é") | st.characters(), min_size=1).filter(str.strip)


@given(AWKWARD.filter(str.isprintable), AWKWARD, st.lists(AWKWARD, max_size=3))
def test_a_scaffold_keeps_any_text_as_text(name, description, keywords):
    exec(scaffold_agent(name, description, keywords).encode(), {"__name__": "made"})
    definition = get_registry().get_agent(name.strip())
    assert (definition.description, definition.trigger_keywords) == (description, keywords)
