"""The projects and labelled requests that the ranker is fitted on."""

import random
import re
from pathlib import Path
from typing import NamedTuple

from benchmarks.data import OWN_DATA, read_queries, read_rows, read_sessions, read_skills, sample

LABELLED = ("prompts", "paraphrase", "short", "crosslingual")
NEGATIVES = ("small talk", "turns", "traffic", "off topic")  # "traffic" is real; the first two are model-written
PROJECT_SKILLS = 110  # a larger publisher is cut down to the skills that have requests, and some others
TINY_SIZES = (1, 1, 3, 10)
BRIEF_SIZE = 16
TURNS = {kind: read_rows(OWN_DATA / "turns" / f"{kind}.jsonl") for kind in ("follow_ups", "answers", "thanks")}
OPENINGS = ("", "", "", "ok, now ", "thanks. next: ", "great! also, ", "no, something else: ")
JOINTS = (" Also, ", " Then ", "\n- ", "\n\n", ", and ", " ")


class Case(NamedTuple):
    kind: str  # of LABELLED, "pasted", "everyday" or "words"; or of NEGATIVES
    publisher: str  # of the skill that it was written for
    query: str
    relevant: list[str]
    origin: str = ""  # names a group that is reported apart
    half: int = -1  # of its set, for a turn that needs no skill
    history: tuple[str, ...] = ()
    fine: tuple[str, ...] = ()  # skills that would do no harm
    in_context: tuple[str, ...] = ()  # skills that are not judged, since the conversation has them already


class Publisher(NamedTuple):
    skills: list[dict]
    cases: list[Case]


class Project(NamedTuple):
    shape: str  # "large", "whole", "brief" (one-line skills), "tiny", "session", "intent" or "tools"
    publisher: str
    skills: list[dict]
    cases: list[Case]


def make_projects(data: Path) -> list[Project]:
    """The whole catalog; each publisher and each project of `data` alone; and a few of their skills, whole or cut."""
    chance = random.Random(0)
    own_sets = read_queries(OWN_DATA)
    catalog = read_skills(data)
    sources = {skill["dir"]: skill["source"] for skill in catalog}
    requests = _labelled(read_queries(data), sources, "data") + _labelled(own_sets, sources, "")
    publishers = _publishers(catalog, requests, chance)
    for folder in sorted((data / "projects").glob("*/")):
        _add_project(publishers, folder)
    publishers["brief"] = _brief_publisher()
    labelled = [case for _, cases in publishers.values() for case in cases if case.relevant and case.kind != "pasted"]
    small_talk = _unlabelled("small talk", own_sets["nomatch"])
    turns = _unlabelled("turns", own_sets["turns"])

    def project(shape, publisher, skills, share):
        """`share` scales the number of cases that are drawn."""
        known = publishers[publisher].cases
        folders = {skill["dir"] for skill in skills}
        cases = [case for case in known if case.relevant and case.relevant[0] in folders]
        if shape != "whole":
            cases = [case for case in cases if case.kind != "pasted"]
        for skill in skills[: int(10 * share) + 1]:
            cases += _words_from(skill, publisher, chance)
        elsewhere = [case for case in labelled if case.publisher != publisher]
        off_topic = [case._replace(kind="off topic", relevant=[], origin="") for case in elsewhere]
        traffic = [case for case in known if not case.relevant]
        for negatives, count in ((small_talk, 80), (turns, 120), (off_topic, 60), (traffic, len(traffic))):
            cases += sample(negatives, int(count * share), chance)
        return Project(shape, publisher, skills, cases)

    large = [case for case in labelled if sources.get(case.relevant[0]) == case.publisher and case.kind != "paraphrase"]
    for skill in sample(catalog, 60, chance):
        large += _words_from(skill, "", chance)
    projects = [Project("large", "", catalog, large + small_talk + turns)]
    for publisher, (skills, cases) in publishers.items():
        asked_for = {case.relevant[0] for case in cases if case.relevant}
        chosen = [skill for skill in skills if skill["dir"] in asked_for] or skills
        projects.append(project("brief" if publisher == "brief" else "whole", publisher, skills, 1))
        for size in TINY_SIZES:
            projects.append(project("tiny", publisher, sample(chosen, size, chance), 0.12))
        one_liners = [_one_line(skill) for skill in sample(chosen, BRIEF_SIZE, chance)]
        projects.append(project("brief", publisher, one_liners, 0.35))
    return projects


def make_offer_projects(data: Path) -> list[Project]:
    """Those of `make_projects`, with conversations added; real sessions; people's short requests; and look-alikes."""
    chance = random.Random(0)
    sessions = [_session_project(folder) for folder in sorted(data.glob("sessions/*/"))]
    in_sessions = {case.query for project in sessions for case in project.cases}
    projects = [*sessions, *map(intent_project, sorted(data.glob("intents/*/")))]
    for project in [*make_projects(data), _tools_project()]:
        cases = [case for case in project.cases if case.kind not in ("words", "pasted")]
        cases = [case for case in cases if case.kind != "traffic" or case.query not in in_sessions]
        projects.append(project._replace(cases=cases + _conversations(cases, chance)))
        if project.shape == "tiny":  # a team's first skills
            projects.append(projects[-1]._replace(skills=list(map(_one_line, project.skills))))
    return projects


def _session_project(folder):
    cases = [case for turns in read_sessions(folder) for case in session_cases(folder.name, turns)]
    return Project("session", folder.name, read_rows(folder / "skills.jsonl.gz"), cases)


def session_cases(project, turns):
    """The labelled turns of one session."""
    history = ()
    loaded = ()
    for turn in turns:
        if "needed" in turn and not turn["command"]:
            case = Case("session", project, turn["query"], turn["needed"] + turn["loaded"])
            yield case._replace(history=history, fine=tuple(turn["fine"]), in_context=loaded)
        history += (turn["query"],)
        loaded += (*turn["loaded"], turn["command"])


def intent_project(folder):
    cases = [Case("intent", folder.name, row["query"], row["relevant"]) for row in read_rows(folder / "requests.jsonl")]
    return Project("intent", folder.name, read_rows(folder / "skills.jsonl.gz"), cases)


def _tools_project():
    folder = OWN_DATA / "queries" / "tools"
    skills = [_skill(**row) for row in read_rows(folder / "skills.jsonl")]
    cases = [
        Case("look-alike", "tools", row["query"], row["relevant"], row["kind"], history=tuple(row.get("history", ())))
        for row in read_rows(folder / "requests.jsonl")
    ]
    # A name before a ticket's number is a command without its slash.
    for number, skill in enumerate(skills):
        query = f"{skill['dir']} {('', '#', 'pr ')[number % 3]}{37 * number + 5}"
        cases.append(Case("look-alike", "tools", query, [skill["dir"]], history=(cases[number].query,) * (number % 2)))
    return Project("tools", "tools", skills, cases)


def _conversations(cases, chance):
    """Later turns after some of the requests, and two requests in one message."""
    requests = [case for case in cases if case.relevant and case.kind != "crosslingual" and not case.history]
    made = []
    for first in sample(requests, min(len(requests) // 4, 60), chance):
        after = first._replace(origin="", history=(first.query,), in_context=tuple(first.relevant))
        for rows in TURNS.values():
            made.append(after._replace(kind="later turn", query=chance.choice(rows)["query"], relevant=[]))
        second = chance.choice(requests)
        if second.relevant != first.relevant:
            query = chance.choice(OPENINGS) + second.query
            made.append(after._replace(kind="later request", query=query, relevant=second.relevant))
            both = first.query + chance.choice(JOINTS) + second.query
            made.append(Case("two tasks", first.publisher, both, first.relevant + second.relevant))
    return made


def _labelled(sets, sources, origin):
    return [
        Case(kind, sources[row["relevant"][0]], row["query"], row["relevant"], origin)
        for kind in LABELLED
        for row in sets.get(kind, [])
        if row["relevant"][0] in sources
    ]


def _unlabelled(kind, rows, origin=""):
    """The halves are runs of rows, since neighbouring turns come from the same session."""
    return [Case(kind, "", row["query"], [], origin, 2 * number // len(rows)) for number, row in enumerate(rows)]


def _publishers(catalog, requests, chance):
    publishers = {}
    for name in sorted({case.publisher for case in requests}):
        cases = [case for case in requests if case.publisher == name]
        asked_for = {case.relevant[0] for case in cases}
        skills = [skill for skill in catalog if skill["source"] == name]
        wanted = [skill for skill in skills if skill["dir"] in asked_for]
        others = [skill for skill in skills if skill["dir"] not in asked_for]
        publishers[name] = Publisher(wanted + sample(others, max(PROJECT_SKILLS - len(asked_for), 30), chance), cases)
    return publishers


def _add_project(publishers, folder):
    """A project that is one of the catalog's publishers takes its place, and keeps its requests."""
    skills = read_rows(folder / "skills.jsonl.gz")
    texts = {skill["text"] for skill in skills}
    name = next((name for name, known in publishers.items() if known.skills[0]["text"] in texts), folder.name)
    sets = {path.stem: read_rows(path) for path in folder.glob("*.jsonl")}
    cases = publishers[name].cases if name in publishers else []
    cases += [Case("prompts", name, row["query"], row["relevant"], folder.name) for row in sets.get("prompts", [])]
    cases += [Case("pasted", name, row["query"], row["relevant"]) for row in sets.get("pasted", [])]
    cases += _unlabelled("traffic", sets.get("traffic", []), folder.name)
    publishers[name] = Publisher(skills, cases)


def _brief_publisher():
    folder = OWN_DATA / "queries" / "brief"
    skills = [_skill(row["name"], row["description"]) for row in read_rows(folder / "skills.jsonl")]
    cases = [Case("everyday", "brief", row["query"], row["relevant"]) for row in read_rows(folder / "requests.jsonl")]
    return Publisher(skills, cases)


def _skill(name, description, body="Follow the steps."):
    return {"dir": name, "text": f"---\nname: {name}\ndescription: >\n  {description}\n---\n\n{body}\n"}


def _one_line(skill):
    """A project's own skills are mostly far shorter than published ones."""
    description = re.search(r"(?s)description:[\s>|\"'-]*(.{40,200}?(?:\.\s|\n\S)|.{1,200})", skill["text"])[1]
    return _skill(skill["dir"], " ".join(re.sub(r"\n\S$", "", description).split()))


def _words_from(skill, publisher, chance):
    """People also search by a word or two that they remember from a skill."""
    words = re.findall(r"\b[A-Za-z]{7,}\b", skill["text"].replace("description", ""))
    if not words:
        return []
    rare = [word for word in words if word[1:] != word[1:].lower()] or words
    one_word = chance.choice(rare)
    start = chance.randrange(len(words))
    two_words = " ".join(words[start : start + 2])
    return [Case("words", publisher, query, [skill["dir"]]) for query in (one_word, two_words)]
