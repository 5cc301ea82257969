import json
import random
import re

import pytest

from skillsearch import SkillRouter, SkillsService
from skillsearch.errors import InputError
from skillsearch.routing.listing import CHANGED, HINT, NEW, WITHDRAWN
from skillsearch.routing.prompt import MENU_HEADING, estimate_tokens
from skillsearch.state.usage import UsageLog
from tests.routing.fixtures import KUBERNETES, NONSENSE, REVIEW, fillers

TIDES = {"name": "tides", "description": "Print the tide table for a harbour.", "body": "Ask the almanac."}
ASK_TIDES = "print the tide table for the harbour"


@pytest.fixture
def given():
    with SkillsService(skills=[], embedder=None) as service:
        yield service


class Chat:
    """A loop of one's own, which keeps every prompt and loaded skill."""

    def __init__(self, router, context=()):
        self.router = router
        self.context = list(context)

    def say(self, message=NONSENSE):
        """The lines of each section of the turn's prompt, by heading."""
        prompt = self.router.smart_route(message, context=self.context, listing=True)["prompt"]
        self.context.append(prompt)
        sections = [section.split("\n") for section in prompt.split("\n\n") if section]
        return {heading: [line[2:] for line in lines if line.startswith("- ")] for heading, *lines in sections}

    def load(self, name):
        self.context.append(self.router.load_skill(name))


def test_a_small_catalog_is_described_once_and_a_later_hint_only_names(service):
    chat = Chat(SkillRouter(service, top_k=1))
    first = chat.say(KUBERNETES)
    assert first[HINT] == ["kubernetes-debugging"]
    assert first[MENU_HEADING][0].startswith("kubernetes-debugging: ")
    assert sorted(first[MENU_HEADING]) == sorted(
        f"{name}: {skill.description}" for name, skill in service.visible.items()
    )
    assert chat.say() == chat.say(KUBERNETES) == {}
    assert chat.say(REVIEW) == {HINT: ["code-review"]}


def test_a_larger_one_is_named_and_a_hint_brings_the_description(given):
    given.replace_skills([*fillers(300), TIDES])
    chat = Chat(SkillRouter(given))
    assert chat.say() == {MENU_HEADING: sorted(given.visible)}
    assert chat.say(ASK_TIDES) == {HINT: [f"tides: {TIDES['description']}"]}
    assert chat.say(ASK_TIDES) == {}


def test_past_the_budget_the_most_used_are_named_and_the_others_counted(given):
    given.replace_skills([*fillers(2000), TIDES])
    earlier = SkillRouter(given)
    earlier.load_skill("filler-1999", earlier.smart_route(NONSENSE)["routing_id"])
    UsageLog().flush()
    chat = Chat(SkillRouter(given))
    names = chat.say()[MENU_HEADING]
    assert "filler-1999" in names and "filler-1998" not in names
    assert f"({2001 - len(names):,} more are not listed, and a search finds them." in chat.context[0]
    assert 2500 < estimate_tokens(chat.context[0]) < 3100


@pytest.mark.parametrize("count", [300, 2000])
@pytest.mark.parametrize("value", ["true", '"true"', "yes"])
def test_a_pinned_skill_is_always_described(project, write_skill, count, value):
    write_skill(project / "skills", "refunds", "Give money back.", frontmatter=f"metadata:\n  pinned: {value}")
    write_skill(project / "skills", "returns", "Take goods back.", frontmatter="metadata:\n  pinned: false")
    with SkillsService(project / "skills", skills=[*fillers(count), TIDES], embedder=None) as service:
        lines = Chat(SkillRouter(service, pin="tid*")).say()[MENU_HEADING]
    assert [line for line in lines if ": " in line] == ["refunds: Give money back.", f"tides: {TIDES['description']}"]


def test_without_a_budget_or_without_asking_a_turn_has_only_its_menu(service):
    menu = SkillRouter(service).smart_route(REVIEW)["prompt"]
    router = SkillRouter(service, listing_token_budget=0)
    assert router.smart_route(REVIEW, listing=True)["prompt"] == menu
    assert router.smart_route(NONSENSE, listing=True)["prompt"] == router.get_listing() == ""
    assert SkillRouter(service).smart_route(NONSENSE)["prompt"] == ""


@pytest.mark.parametrize("budget", [-1, 2.5, None, "3000"])
def test_a_budget_that_is_no_count_is_refused(service, budget):
    with pytest.raises(InputError, match="listing_token_budget"):
        SkillRouter(service, listing_token_budget=budget)


def test_the_listing_alone_is_the_one_that_a_silent_first_turn_gets(service):
    router = SkillRouter(service)
    assert router.get_listing() == router.smart_route(NONSENSE, listing=True)["prompt"]
    assert Chat(router, [router.get_listing()]).say() == {}


def test_it_holds_only_what_the_model_may_see_and_use(service, add_skill):
    add_skill("manual", frontmatter="disable-model-invocation: true")
    add_skill("audit", frontmatter="context: fork")
    router = SkillRouter(service, deny="code-*")
    assert not re.search("- (manual|audit|code-review)", router.get_listing(tools=["load_skill"]))
    assert "\n- audit: Does one thing. (use_skill only)" in router.get_listing()


@pytest.mark.parametrize("in_another_process", [False, True])
def test_a_later_turn_says_what_was_added_changed_and_withdrawn(given, in_another_process):
    same, reworded, withdrawn = fillers(3)
    given.replace_skills([same, reworded, withdrawn, TIDES])
    chat = Chat(SkillRouter(given))
    chat.say()
    chat.load("tides")
    chat.load(same["name"])
    added = {"name": "added", "description": "Is new.", "body": ""}
    given.replace_skills([same, reworded | {"description": "Other words."}, added, TIDES | {"body": "Ask the port."}])
    if in_another_process:
        chat.router = SkillRouter(given)
    assert chat.say() == {
        WITHDRAWN: [withdrawn["name"]],
        CHANGED: [f"tides: {TIDES['description']}", f"{reworded['name']}: Other words."],
        NEW: ["added: Is new."],
    }
    assert chat.say() == {}
    assert chat.say(ASK_TIDES) == {HINT: ["tides"]}


def test_an_edited_file_reaches_the_very_next_turn(service, add_skill):
    path = add_skill("refunds", "Give money back.", "Within 30 days.")
    chat = Chat(SkillRouter(service))
    chat.say()
    chat.load("refunds")
    path.write_text(path.read_text().replace("30 days", "two weeks"))
    assert chat.say() == {CHANGED: ["refunds: Give money back."]}


def test_a_change_that_the_conversation_may_not_see_is_not_told(given):
    given.replace_skills([TIDES])
    chat = Chat(SkillRouter(given, allow="tides"))
    chat.say()
    given.replace_skills([TIDES, *fillers(1)])
    assert chat.say() == {}


def test_a_listing_that_was_trimmed_away_comes_back_though_a_notice_is_left(given):
    given.replace_skills([TIDES])
    chat = Chat(SkillRouter(given))
    chat.say()
    given.replace_skills([TIDES, *fillers(1)])
    assert list(chat.say()) == [NEW]
    del chat.context[0]
    assert len(chat.say()[MENU_HEADING]) == 2


def test_a_body_that_quotes_a_notice_or_a_listing_changes_nothing(given):
    given.replace_skills([TIDES])
    quoted = SkillRouter(given).get_listing()
    given.replace_skills([TIDES, {"name": "quote", "description": quoted, "body": quoted}])
    chat = Chat(SkillRouter(given))
    chat.say()
    chat.load("quote")
    assert chat.say() == {}


def name_in(line):
    name = line.removesuffix(": Does it all.")
    return json.loads(name) if name.startswith('"') else name


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("budget", [70, 3000])
def test_after_any_changes_the_model_knows_the_names_that_there_are(given, seed, budget):
    chance = random.Random(seed)
    names = ["a", "a: b", "b", "<b>", "ünï", "x (use_skill only)", f"Version {'0' * 16}.)", "- c"]
    chat = Chat(SkillRouter(given, listing_token_budget=budget))
    known = set()
    for _ in range(8):
        now = chance.sample(names, chance.randint(1, 6))
        given.replace_skills(
            {"name": name, "description": "Does it all.", "body": str(chance.random() < 0.8)} for name in now
        )
        if chance.random() < 0.3:
            chat.router = SkillRouter(given, listing_token_budget=budget)
        for heading, lines in chat.say().items():
            told = {name_in(line) for line in lines}
            known = known - told if heading == WITHDRAWN else known | told
        assert known == set(now)
        assert chat.say() == {}
