import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch.loading.calls import Call, find_calls


@pytest.mark.parametrize(
    ("text", "call"),
    [
        ("Run `/write-plan` first.", Call("write-plan", is_sure=True)),
        ("Start a **/kit:write-plan** session.", Call("write-plan", is_sure=True)),
        ("Invoke the `write-plan` skill.", Call("write-plan", is_sure=True)),
        ("Then hand over to /write-plan.", Call("write-plan")),
        ("/qa 390", Call("qa")),
        ("Run /security-review.", Call("security-review")),
        ("Go on with $write-plan.", Call("write-plan")),
        ('Skill(skill: "kit:qa")', Call("qa")),
        ("Call the Skill tool with `qa`.", Call("qa")),
        ("REQUIRED: Use kit:write-plan", Call("write-plan")),
    ],
)
def test_an_invocation(text, call):
    assert set(find_calls(text)) == {call}


@pytest.mark.parametrize(
    "text",
    [
        "Run /usr/bin/env, or /write-plan.sh",
        "https://example.com/write-plan and and/or",
        "GET /user-profiles",
        "Use the `/user-profiles` endpoint.",
        "Redirect to /login, and write under `/tmp`.",
        "cmd /c exit, echo $name, </div>",
        "npm run build:prod",
        "See write-plan.",
    ],
)
def test_a_look_alike(text):
    assert not list(find_calls(text))


@given(st.text(alphabet="ab-/$:`( \n"))
def test_a_call_is_found_after_any_text(text):
    assert Call("write-plan", is_sure=True) in find_calls(f"{text}\nRun /write-plan.")
