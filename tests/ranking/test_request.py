import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch.ranking.request import read_request
from skillsearch.ranking.sentences import split_tasks

ASKS = ["write the changelog", "Why is the orders page slow?", "Add tests for the cart.", "把这份报告翻译成英文"]


@pytest.mark.parametrize("ask", ASKS)
@pytest.mark.parametrize(
    "layout", ["{ask}\n\n{paste}", "{paste}\n\n{ask}", "{ask}\n{paste}", "{paste}\n\n{ask}\n\n{paste}"]
)
def test_a_paste_is_told_from_the_ask(messages, ask, layout):
    typed = {row["kind"]: read_request(layout.format(ask=ask, paste=row["text"])).text for row in messages["pastes"]}
    assert typed == dict.fromkeys(typed, ask)


@pytest.mark.parametrize("paste", ["```c\nx = f(1);", "    a = b[0]\n        ~~~~^^^\nKeyError: 0", "<div>\n  <p>x"])
def test_an_unfinished_paste_does_not_swallow_the_ask(paste):
    assert read_request(f"{paste}\n\nWhy is the page slow?").ask == "Why is the page slow?"


@pytest.mark.parametrize("ask", ASKS)
def test_a_wrapper_is_told_from_the_ask(messages, ask):
    wrappers = [row for row in messages["wrappers"] if row["kind"] != "background"]
    typed = {row["kind"]: read_request(row["text"].replace("{}", ask)).text for row in wrappers}
    assert typed == dict.fromkeys(typed, ask)


@pytest.mark.parametrize(
    "message",
    [
        "Plan the launch:\n- write the announcement\n- pick a date in Q3\n- tell the sales team",
        "Two things.\n1. Review the pricing page\n2. Draft an email about it",
        "our pods keep restarting\nthe limit is 512Mi\nwhat should I look at",
        "Hi,\n\nI need a budget for next year. Could you make one?\n\nThanks",
        "帮我写一份周报\n这周完成了登录页面\n下周计划做支付",
        "इस रिपोर्ट का सारांश लिखो\nऔर टीम को भेजो",
    ],
)
def test_typed_lines_are_no_paste(message):
    assert read_request(message).pasted == ""


@pytest.mark.parametrize(
    "message",
    [
        "Don't deploy, just write the changelog",
        "Write the changelog but do not deploy it",
        "write the changelog without deploying",
        "Write the changelog instead of a deploy",
        "I need a changelog, not a deploy",
        "No need to deploy. Changelog please.",
        "I'm not asking you to deploy; I want the changelog",
        "we don’t want a deploy yet, only the changelog",
        "Skip the deploy and write the changelog",
        "Don't deploy and just write the changelog",
        "no deploy today, changelog only",
        "不要deploy，写changelog",
    ],
)
def test_what_is_ruled_out_is_dropped(message):
    request = read_request(message)
    assert "deploy" not in f"{request.ask} {request.background} {request.text}"
    assert "changelog" in request.text.lower()


@pytest.mark.parametrize(
    "message",
    [
        "I don't know how to deploy",
        "Don't forget to deploy",
        "the new builds don't deploy",
        "Why does it not deploy?",
        "hmm, not sure how to deploy",
        "it builds but never deploys",
        "upgrade without deploy keys",
        "I ran the tests instead of the deploy.",
    ],
)
def test_other_negations_rule_nothing_out(message):
    assert read_request(message).text == message


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("fix the typo in docs/deploy/production/intro.md", "fix the typo in md"),
        ("summarise C:\\deploy\\report.pdf", "summarise pdf"),
        ("bump it to v1.4.2", "bump it to"),
        ('change the label to "Deploy now"', "change the label to"),
        ("read https://example.com/deploy/now", "read"),
        ("set up CI/CD and an A/B test", "set up CI/CD and an A/B test"),
        ("it's the user's own", "it's the user's own"),
    ],
)
def test_mentions_are_set_apart(message, words):
    assert read_request(message).ask.split() == words.split()


@pytest.mark.parametrize(
    ("message", "tasks"),
    [
        ("merge the PDFs, then chart the totals", ["merge the PDFs,", "then chart the totals"]),
        ("write tests and update the changelog", ["write tests", "and update the changelog"]),
        (
            "The site is down. What now? Also, draft the notes.",
            ["The site is down. What now?", "Also, draft the notes."],
        ),
        ("- review the code\n- rotate the keys", ["- review the code", "- rotate the keys"]),
        ("merge and split these files", []),
        ("compare cats and dogs", []),
    ],
)
def test_tasks(message, tasks):
    assert split_tasks(read_request(message).sentences) == tasks


@pytest.mark.parametrize(
    "message",
    [
        "<task-notification>\n<status>done</status>\n</task-notification>\nRead the output file for the result.",
        "<local-command-stdout>Set model to the default</local-command-stdout>",
        "<system-reminder>\nReview the pull request.\n</system-reminder>\n",
        "[Request interrupted by user]",
        " \n",
    ],
)
def test_nothing_is_asked(message):
    assert read_request(message) is None


@pytest.mark.parametrize(
    "message",
    [
        "Do not renew my subscription",
        "Never used Kubernetes before and my pods keep crashing",
        "dont remember how to fill in a PDF form",
        "Skip the flaky tests in CI and triage them",
        "别人提交的代码帮我审查一下",
        "[urgent: our pods keep restarting]",
        "[Request for a refund]",
        "[the subscription renews at 10:30] thanks",
        "Customer: do not renew my subscription",
    ],
)
def test_a_message_that_a_rule_would_erase_is_read_whole(message):
    assert read_request(message).text == message


@pytest.mark.parametrize(
    "message",
    [
        "I don't want the subscription renewed. Can you help?",
        "Do not renew my subscription, I am moving abroad",
        "Hello. Don't renew the subscription. Can you help?",
        "Subscription renewal:\n    id = 7\n    plan = 2\n\nany ideas?",
        "You work for a shop. Write a polite reply.\n<email>Stop my subscription</email>",
    ],
)
def test_text_that_may_be_the_request_is_in_another_reading(message):
    request = read_request(message)
    assert "subscription" not in request.text.lower()
    assert "subscription" in request.fuller.text.lower()


def test_what_is_ruled_out_beside_a_request_is_in_no_reading():
    assert read_request("Don't deploy, just tell me a joke").fuller is None


PIECES = [
    "<a_b>",
    "</a_b>",
    "<p>",
    "\n",
    "\n\n",
    "```",
    "`",
    '"',
    "[",
    "] ",
    "a/",
    ". ",
    ", ",
    "don't ",
    " ",
    "\t",
    "x",
]
PIECES += [
    "http://",
    "context:\n{",
    "<system-reminder>",
    "</system-reminder>",
    "- ",
    "不要",
    "and fix it ",
    "1. ",
    "\u2028",
    "\ud800",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=14).map("".join))
def test_any_message_can_be_read(message):
    request = read_request(message)
    assert request is None or request.text.strip()


@pytest.mark.parametrize("piece", ["a\n", "word ", "Fix it. ", "    x = 1\n", "don't a, ", "a/b.c "])
def test_the_work_stops_growing_with_a_long_message(piece):
    def calls(size):
        count = [0]
        sys.setprofile(lambda *_: count.__setitem__(0, count[0] + 1))
        try:
            read_request(piece * (size // len(piece)))
        finally:
            sys.setprofile(None)
        return count[0]

    assert calls(100_000) <= 1.2 * calls(10_000)


def test_long_prose_is_a_paste_unless_it_is_about_the_ask():
    ask = "Reconcile the invoice ledger."
    other = "The harbour froze early that winter, and no ship came. " * 20
    details = "Each invoice in the ledger has a date and a sum, which may be missing. " * 20
    assert read_request(f"{ask}\n\n{other}").text == ask
    assert read_request(f"{ask}\n\n{details}").pasted == ""
    assert read_request(f"{details}\n\n**Example:**").pasted == ""
