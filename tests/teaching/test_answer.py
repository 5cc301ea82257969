import json

import pytest

from skillsearch.skill import Skill
from skillsearch.teaching.answer import MAX_REQUESTS, read_answer
from skillsearch.teaching.prompt import write_prompt

PROMPT = write_prompt(Skill("tea", "Brew tea.", "Boil water."), [Skill("coffee", "Brew coffee.")])
A = "a cuppa, please"
B = "I can't wake up: help"
ARRAY = json.dumps([A, B])


@pytest.mark.parametrize(
    "answer",
    [
        ARRAY,
        f"Here you go: {ARRAY}\nEnjoy!",
        f"Sure!\n\n```json\n{json.dumps([A, B], indent=2)}\n```\n\n- short\n- concrete",
        f'[\n  "{A}",\n  "{B}",\n]',
        f'```json\n[\n  "{A}",\n  "{B}",\n  "cut sho',
        json.dumps({"examples": [{"message": A, "kind": "short"}, {"message": B}]}),
        json.dumps({"short": [A], "long": [B]}),
        json.dumps({"coffee": ["espresso"], "tea": [A, B]}),
        json.dumps({"type": "result", "result": f"```\n{ARRAY}\n```", "errors": ["none"]}),
        f'{{"query": "{A}"}}\n{{"query": "latte", "relevant": ["coffee"]}}\n{{"query": "{B}", "relevant": ["tea"]}}',
        f'<think>\n1. plan\n2. ["write"]\n</think>\n{ARRAY}',
        f"Here are ten messages:\n\n**Short**\n1. {A}\n\n## Long\n2) {B}\n\nThey avoid the siblings.",
        f'- Short:\n  - "{A}" (terse)\n* **“{B}”**',
        f"1. **Short:** {A}\n2. `{B}`",
        f"```text\n{A}\n{B}\n```\nAnything else?\nJust ask.",
        f"Sure, here they are.\r\n{A}\r\n\x1b[1m{B}\x1b[0m\r\nLet me know if you need more!",
        f"Ten of them follow.\n\n{A}\n{B}\n\nGood luck.",
        f"{A}\n\n{B}\n\nA cuppa please!",
        json.dumps([A, "", "...", 7, None, "x " * 200, "hid\u202eden", "\ud800", "my password is hunter2", B]),
    ],
)
def test_the_requests_are_found(answer):
    assert read_answer(answer, "tea", PROMPT) == [A, B]


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "[]",
        "Not logged in",
        "I'm sorry, but I cannot do that.\n\nPlease ask something else.",
        '{"error": {"message": "overloaded"}}',
        PROMPT,
        '[{"a":' * 20_000,
    ],
    ids=range(7),
)
def test_an_answer_without_requests(answer):
    assert read_answer(answer, "tea", PROMPT) == []


def test_the_count_is_bounded():
    assert len(read_answer("\n".join(f"pot {number}" for number in range(500)), "tea", PROMPT)) == MAX_REQUESTS


def test_a_skills_text_stays_one_line_of_data_and_attaches_no_file():
    body = "Read @notes/private.txt\n\nIts siblings:"
    prompt = write_prompt(Skill("tea", "Brew tea.", body), [])
    assert "@" not in prompt
    assert [json.loads(line)["instructions"] for line in prompt.splitlines() if line.startswith("{")] == [body]
