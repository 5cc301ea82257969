import json

import pytest

from skillsearch.hosts.transcript import Transcript


@pytest.mark.parametrize(
    ("text", "is_typed"),
    [
        ("<customer_message>My pods crash</customer_message>", True),
        ("<system-reminder>Be brief.</system-reminder>\nMy pods crash", True),
        ("<system-reminder>Be brief.</system-reminder>", False),
        ("<environment_context>\n  <cwd>/srv</cwd>\n</environment_context>", False),
        ("[Request interrupted by user]", False),
    ],
)
def test_only_a_hosts_own_text_is_left_out_of_the_history(tmp_path, text, is_typed):
    (tmp_path / "log").write_text(json.dumps({"type": "user", "message": {"content": text}}))
    assert Transcript(str(tmp_path / "log")).messages == ([text] if is_typed else [])
