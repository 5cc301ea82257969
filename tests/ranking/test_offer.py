"""Offering the sample skills: hits and silence alike."""

import math
import random
import shutil
from itertools import cycle, groupby
from statistics import mean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillsearch import SkillsService
from skillsearch.ranking.analyzer import text_terms
from skillsearch.ranking.sentences import complains_about
from skillsearch.ranking.tables import SAMPLES
from skillsearch.ranking.wrappers import HOST_TAGS


def offered(service, message, **options):
    return [hit["name"] for hit in service.offer(message, **options)["results"]]


def offer_rate(service, rows):
    return mean(set(row["relevant"]) <= set(offered(service, row["query"])) for row in rows)


def silence(service, rows):
    return mean(not offered(service, row["query"]) for row in rows)


@pytest.mark.parametrize(
    ("mode", "kind", "least"),
    [
        ("hybrid", "prompts", 0.94),
        ("hybrid", "short", 0.9),
        ("hybrid", "paraphrase", 0.75),
        ("hybrid", "crosslingual", 0.85),
        ("keyword", "prompts", 0.8),
        ("keyword", "short", 0.9),
    ],
)
def test_the_right_skill_is_offered(service, queries, kind, least):
    assert offer_rate(service, queries[kind]) >= least


@pytest.mark.parametrize(("mode", "least"), [("hybrid", 0.92), ("keyword", 0.85)])
def test_turns_that_need_no_skill_get_none(service, queries, messages, least):
    assert silence(service, queries["nomatch"]) >= least
    assert silence(service, messages["turns"]) >= least


def test_no_such_turn_scores_as_a_sure_match(service, queries, messages):
    rows = queries["nomatch"] + messages["turns"]
    assert [row for row in rows if service.skill_search(row["query"], min_score=0.9)["results"]] == []


@pytest.mark.parametrize(("mode", "least"), [("hybrid", 0.6), ("keyword", 0.6)])
def test_most_tasks_for_other_skills_get_none(service, fitting_queries, least):
    """A few of these do half fit a sample skill."""
    assert silence(service, fitting_queries["prompts"][::3]) >= least


@pytest.mark.parametrize(("mode", "most_wrong", "least_met"), [("hybrid", 0.09, 0.8), ("keyword", 0.09, 0.5)])
def test_sessions_get_few_wrong_hints_and_most_needed_ones(service, messages, most_wrong, least_met):
    wrong = []
    met = []
    for _, turns in groupby(messages["sessions"], lambda turn: turn["session"]):
        history = []
        hinted = set()
        for turn in turns:
            new = set(offered(service, turn["query"], history=history, top_k=3)) - hinted
            hinted |= new
            wrong.append(bool(new - {*turn["needed"], *turn["fine"]}))
            if turn["needed"]:
                met.append(not hinted.isdisjoint(turn["needed"]))
            history.append(turn["query"])
    assert mean(wrong) <= most_wrong
    assert mean(met) >= least_met


@pytest.mark.parametrize(("mode", "least", "least_of_a_kind"), [("hybrid", 0.88, 0.7), ("keyword", 0.8, 0.5)])
def test_wordings_and_their_look_alikes(service, messages, least, least_of_a_kind):
    marks = {}
    for row in messages["wordings"]:
        names = set(offered(service, row["query"], history=row.get("history"), top_k=3))
        marks.setdefault(row["kind"], []).append(names >= set(row["relevant"]) and names.isdisjoint(row.get("not", ())))
    shares = {kind: mean(own) for kind, own in marks.items()}
    assert mean(shares.values()) >= least
    assert {kind: share for kind, share in shares.items() if share < least_of_a_kind} == {}


def test_each_offered_skill_has_its_own_probability(service):
    hits = service.offer("our pods restart, and the postgres query is slow", min_score=0, explain=True)["results"]
    chances = [1 / (1 + math.exp(-sum(hit["explain"]["evidence"].values()))) for hit in hits]
    assert len(hits) > 1
    assert [hit["score"] for hit in hits] == pytest.approx([min(chance, 0.98) for chance in chances], abs=0.01)


def test_a_menu_is_short(service, queries):
    assert mean(len(offered(service, row["query"])) for row in queries["prompts"]) <= 1.3


def test_min_score_overrides_the_decision(service):
    assert offered(service, "is it worth keeping that check at all") == []
    assert offered(service, "is it worth keeping that check at all", min_score=0)
    assert offered(service, "our pods keep restarting", min_score=1) == []


@pytest.mark.parametrize(("mode", "fall"), [("hybrid", 0.1), ("keyword", 0.2)])
def test_pastes_and_wrappers_change_little(service, queries, messages, fall):
    layouts = [row["text"] for row in messages["wrappers"]]
    layouts += [layout for row in messages["pastes"] for layout in (row["text"] + "\n\n{}", "{}\n\n" + row["text"])]

    def wrapped(rows):
        pairs = zip(cycle(rows), layouts * 2)
        return [row | {"query": layout.replace("{}", row["query"])} for row, layout in pairs]

    assert offer_rate(service, wrapped(queries["prompts"])) >= offer_rate(service, queries["prompts"]) - 0.06
    assert silence(service, wrapped(queries["nomatch"])) >= silence(service, queries["nomatch"]) - fall


def test_a_paste_counts_when_it_is_the_only_evidence(service, messages):
    layouts = ["why does this fail?\n\n{}", "{}\n\nany idea what is wrong here", "{}"]
    pastes = [row for row in messages["pastes"] if row["relevant"]]
    rows = [row | {"query": layout.replace("{}", row["text"])} for row in pastes for layout in layouts]
    assert len(rows) > 40
    assert offer_rate(service, rows) >= 0.68


@pytest.mark.parametrize("joint", [" Also, ", " Then ", "\n- "])
@pytest.mark.parametrize(("mode", "least"), [("hybrid", 0.8), ("keyword", 0.5)])
def test_each_task_gets_a_skill(service, queries, joint, least):
    chance = random.Random(0)
    rows = []
    while len(rows) < 15:
        tasks = chance.sample(queries["prompts"], chance.choice((2, 2, 3)))
        rows.append({"query": joint.join(row["query"] for row in tasks), "relevant": [r["relevant"][0] for r in tasks]})
    assert offer_rate(service, rows) >= least


def test_a_skill_that_says_nothing_is_not_offered_for_everything(tmp_path, model_cache, write_skill, queries):
    write_skill(tmp_path, "thing", "Do a thing.")
    with SkillsService(tmp_path, model_cache) as service:
        service.load()
        assert silence(service, queries["short"] + queries["prompts"]) >= 0.9


def test_what_is_ruled_out_is_not_offered(service):
    assert offered(service, "Don't rotate the leaked secret yet, just write the release notes") == ["release-notes"]


KNOWN_REQUESTS = {
    "our kubernetes pods keep restarting with CrashLoopBackOff": "kubernetes-debugging",
    "I don't want the kubernetes pods to keep crashing and restarting": "kubernetes-debugging",
    "Our postgres query is slow and needs an index": "db-ops-sop",
    "Review this pull request for bugs and missing tests.": "code-review",
    "Check the page for screen reader support and colour contrast": "accessibility-audit",
}
WORDS = ["customer", "message", "notification", "context", "metadata", "urgent", "body", "div", "p", "x1", "消息"]
LAYOUTS = [
    "<{tag}>{request}</{tag}>",
    '<{tag} class="{label}">\n    {request}\n</{tag}>',
    "<{tag}><b>{request}</b></{tag}>",
    "<{tag}>{label}</{tag}>\n\n{request}",
    "<from_name>Ann</from_name>\n<{tag}>\n{request}\n</{tag}>",
    "{label}:\n<{tag}>{request}</{tag}>",
    "{label}: {request}",
    "{label}:\n{request}",
    "[{label}: {request}]",
    "[{label}] {request}",
    "[{request} since 10:30] {label}",
    '{request}, {label}:\n{{"id": 7, "region": "north"}}',
    '{request} {label}:\n```json\n{{"id": 7}}\n```',
    "{label}:\n```\n{request}\n```",
]


@settings(max_examples=300)
@given(
    request_text=st.sampled_from(sorted(KNOWN_REQUESTS)),
    layout=st.sampled_from(LAYOUTS),
    words=st.lists(st.sampled_from(WORDS), min_size=1, max_size=3),
    joint=st.sampled_from(["_", "-", ":", ""]),
)
def test_a_request_keeps_its_skill_inside_any_tag_and_beside_any_label(service, request_text, layout, words, joint):
    message = layout.format(request=request_text, tag=joint.join(words), label=" ".join(words))
    assert offered(service, message, min_score=0)[:1] == [KNOWN_REQUESTS[request_text]]


@pytest.mark.parametrize(("mode", "least"), [("hybrid", 0.75), ("keyword", 0.55)])
def test_a_template_around_a_request_keeps_its_skill(service, queries, least):
    template = "You work for a shop. Answer politely.\n<customer_message>\n{}\n</customer_message>"
    rows = [row | {"query": template.format(row["query"])} for row in queries["prompts"]]
    assert offer_rate(service, rows) >= least


@pytest.mark.parametrize("tag", sorted(HOST_TAGS))
def test_a_hosts_wrapper_gets_nothing(sample_services, tag):
    assert offered(sample_services["keyword"], f"<{tag}>Review the pull request</{tag}>", min_score=0) == []


def test_a_host_message_gets_nothing(service):
    notice = "<task-notification>\n<summary>Review the pull request</summary>\n</task-notification>"
    assert offered(service, notice, min_score=0) == []


@pytest.fixture(scope="module", params=["default", None])
def named(request, tmp_path_factory, model_cache, write_skill):
    root = tmp_path_factory.mktemp("named")
    write_skill(root, "linear", "Create and update issues in Linear, the issue tracker.")
    write_skill(root, "follow-up", "Chase a customer who has not paid.")
    write_skill(root, "zq-tool", "Water the office plants.")
    write_skill(root, "周报", "Summarise the week.")
    write_skill(root, "hidden-one", frontmatter="disable-model-invocation: true")
    with SkillsService(root, model_cache, request.param) as service:
        service.load()
        yield service


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ("zq-tool", "zq-tool"),
        ("ok, maybe try ZQ-Tool on that one?", "zq-tool"),
        ("can you do it with the zq tool skill", "zq-tool"),
        ("请用zq-tool处理", "zq-tool"),
        ("run `zq_tool`", "zq-tool"),
        ("use the linear skill", "linear"),
        ("load the skill called linear and carry on", "linear"),
        ("ok use linear for that", "linear"),
        ("Use linear: make me a list", "linear"),
        ("try zq tool here", "zq-tool"),
        ("/zq-tool\n\n    x = f(1)\n    y = f(2)", "zq-tool"),
        ("/linear what is left", "linear"),
        ("$follow-up please", "follow-up"),
        ("用周报技能", "周报"),
    ],
)
def test_a_skill_that_is_asked_for_by_name_is_offered(named, message, name):
    best = named.offer(message)["results"][0]
    assert (best["name"], best["score"] >= 0.99) == (name, True)


@pytest.mark.parametrize(
    "message", ["use linear interpolation there", "fit a linear regression", "open old/zq-tool/a.txt", "use hidden-one"]
)
def test_a_name_is_not_asked_for_by_being_used(named, message):
    hits = named.offer(message, min_score=0, explain=True)["results"]
    assert [hit["name"] for hit in hits if hit["explain"]["ranked_by"] == "name"] == []


@pytest.mark.parametrize("embedder", ["default", None])
def test_a_product_in_lower_case_gets_its_own_skill(tmp_path, model_cache, write_skill, embedder):
    write_skill(tmp_path, "linear", "Create and update issues in Linear.")
    write_skill(tmp_path, "jira", "Create and update tickets in Jira.")
    write_skill(tmp_path, "supabase", "Work with a Supabase project.")
    write_skill(tmp_path, "grafana", "Query and configure Grafana.")
    requests = {"linear": "create a linear ticket", "jira": "create a jira issue"}
    requests |= {"supabase": "add a supabase migration", "grafana": "build a grafana dashboard"}
    with SkillsService(tmp_path, model_cache, embedder) as service:
        service.load()
        for name, request in requests.items():
            assert offered(service, request, min_score=0)[0] == name
            assert offered(service, request)[:1] == offered(service, request.replace(name, name.title()))[:1]


@pytest.mark.parametrize("embedder", ["default", None])
@pytest.mark.parametrize(("size", "one_line"), [(1, False), (1, True), (10, True)])
def test_tiny_projects_and_one_line_skills(
    sample_services, queries, messages, model_cache, tmp_path, write_skill, embedder, size, one_line
):
    for skill in random.Random(size).sample([*sample_services["keyword"].skills.values()], size):
        if one_line:
            write_skill(tmp_path, skill.name, repr(skill.description.split(". ")[0]))
        else:
            shutil.copytree(skill.path.parent, tmp_path / skill.name)
    own = [row for row in queries["prompts"] + queries["short"] if (tmp_path / row["relevant"][0]).exists()]
    with SkillsService(tmp_path, model_cache, embedder) as service:
        service.load()
        assert silence(service, queries["nomatch"] + messages["turns"]) >= 0.88
        assert offer_rate(service, own) >= (0.8 if embedder else 0.3)


@pytest.mark.parametrize(
    ("model", "least", "paraphrases"),
    [("sentence-transformers/all-MiniLM-L6-v2", 0.8, 0.4), ("intfloat/e5-small-v2", 0.75, 0.25)],
)
def test_another_embedder_searches_and_offers(sample_skills, queries, messages, model, least, paraphrases):
    """The weights for other embedders were fitted with the first, and have not seen the second."""
    with SkillsService(sample_skills, embedder=f"sentence-transformers:{model}") as service:
        service.load()
        assert silence(service, queries["nomatch"] + messages["turns"]) >= 0.85
        assert offer_rate(service, queries["prompts"]) >= least
        assert mean(not service.skill_search(row["query"])["results"] for row in queries["nomatch"]) >= 0.7
        firsts = [(row, service.skill_search(row["query"])["results"][:1]) for row in queries["paraphrase"]]
        assert mean(hit["name"] in row["relevant"] for row, hits in firsts for hit in hits) >= paraphrases


def test_a_recent_message_is_not_encoded_again(sample_services):
    service = sample_services["hybrid"]
    embed = service._index.semantic(service._index.current()).embed_query
    service.offer("something that was not asked before")
    misses = embed.cache_info().misses
    service.skill_search("something that was not asked before")
    assert embed.cache_info().misses == misses
    assert embed.cache_info().maxsize is not None


def test_the_samples_are_no_copies_of_fitted_or_checked_turns(queries, messages, fitting_queries):
    rows = queries["nomatch"] + messages["turns"] + fitting_queries["nomatch"] + fitting_queries["turns"]
    turns = {row["query"]: set(text_terms(row["query"])) for row in rows}
    samples = {text: set(text_terms(text)) for text in SAMPLES["small_talk"] + SAMPLES["work_talk"]}
    alike = [
        (a, b) for a, own in samples.items() for b, other in turns.items() if len(own & other) > 0.5 * len(own | other)
    ]
    assert alike == []


@pytest.mark.parametrize(
    ("name", "message", "complains"),
    [
        ("refund", "I haven't received my refund", False),
        ("refund", "still no refund", False),
        ("refund", "I didn't ask for a refund", False),
        ("subscription", "stop my subscription", False),
        ("notifications", "turn off notifications", False),
        ("invoice", "the invoice is a mistake", False),
        ("voucher", "I haven't used my voucher", False),
        ("password-reset", "still no password reset", False),
        ("postgres", "postgres not working", False),
        ("refund", "stop suggesting refund", True),
        ("refund", "why did you load the refund skill?", True),
        ("postgres", "don't use postgres", True),
        ("password-reset", "not password-reset again", True),
        ("shop:invoice", "/invoice was useless", True),
    ],
)
def test_a_complaint_is_about_the_skill_and_not_its_subject(name, message, complains):
    assert complains_about(name, message) == complains
