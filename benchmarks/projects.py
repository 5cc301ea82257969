"""The projects and labelled requests that the ranker is fitted on."""

import random
import re
from pathlib import Path
from typing import NamedTuple

from benchmarks.data import read_queries, read_rows, read_skills

LABELLED = ("prompts", "paraphrase", "short", "crosslingual")
NEGATIVES = ("small talk", "turns", "traffic", "off topic")  # "traffic" is real; the first two are model-written
OWN = Path(__file__).parent
PROJECT_SKILLS = 110  # a larger publisher is cut down to the skills that have requests, and some others
TINY_SIZES, BRIEF_SIZE = (1, 1, 3, 10), 16


class Case(NamedTuple):
    kind: str  # of LABELLED, "pasted", "everyday" or "words"; or of NEGATIVES
    fold: str  # a check leaves out all cases of a fold together
    query: str
    relevant: list[str]
    origin: str = ""  # names a group that is reported apart


class Project(NamedTuple):
    shape: str  # "large", "whole", "brief" (one-line skills) or "tiny"
    publisher: str
    skills: list[dict]
    cases: list[Case]


def make_projects(data: Path) -> list[Project]:
    """The whole catalog; each publisher and each project of `data` alone; and a few of their skills, whole or cut."""
    chance, own, catalog = random.Random(0), read_queries(OWN), read_skills(data)
    publishers = _publishers(data, catalog, own, chance)
    labelled = [case for _, cases in publishers.values() for case in cases if case.relevant and case.kind != "pasted"]
    small_talk, turns = _unlabelled("small talk", own["nomatch"]), _unlabelled("turns", own["turns"])

    def project(shape, publisher, skills, share):
        cases, dirs = publishers[publisher][1], {skill["dir"] for skill in skills}
        inside = [case for case in cases if case.relevant and case.relevant[0] in dirs]
        elsewhere = [
            case._replace(kind="off topic", relevant=[], origin="") for case in labelled if case.fold != publisher
        ]
        inside = [case for case in inside if shape == "whole" or case.kind != "pasted"]
        inside += [case for skill in skills[: int(10 * share) + 1] for case in _words_from(skill, publisher, chance)]
        traffic = [case for case in cases if not case.relevant]
        for negatives, count in ((small_talk, 80), (turns, 120), (elsewhere, 60), (traffic, len(traffic))):
            inside += chance.sample(negatives, min(int(count * share), len(negatives)))
        return Project(shape, publisher, skills, inside)

    dirs = {skill["dir"]: skill["source"] for skill in catalog}
    large = [case for case in labelled if dirs.get(case.relevant[0]) == case.fold and case.kind != "paraphrase"]
    large += [
        case for skill in chance.sample(catalog, min(len(catalog), 60)) for case in _words_from(skill, "", chance)
    ]
    projects = [Project("large", "", catalog, large + small_talk + turns)]
    for publisher, (skills, cases) in publishers.items():
        asked = {case.relevant[0] for case in cases if case.relevant}
        chosen = [skill for skill in skills if skill["dir"] in asked] or skills
        projects.append(project("brief" if publisher == "brief" else "whole", publisher, skills, 1))
        projects += [project("tiny", publisher, _sample(chosen, size, chance), 0.12) for size in TINY_SIZES]
        projects.append(project("brief", publisher, [*map(_one_line, _sample(chosen, BRIEF_SIZE, chance))], 0.35))
    return projects


def _publishers(data, catalog, own, chance):
    """Each publisher's skills, and the requests for them."""
    sources = {skill["dir"]: skill["source"] for skill in catalog}
    rows = [
        (kind, row, sets is own)
        for sets in (read_queries(data), own)
        for kind in LABELLED
        for row in sets.get(kind, [])
    ]
    cases = [
        Case(kind, sources[row["relevant"][0]], row["query"], row["relevant"], "" if is_own else "data")
        for kind, row, is_own in rows
        if row["relevant"][0] in sources
    ]
    publishers = {}
    for publisher in sorted({case.fold for case in cases}):
        inside = [case for case in cases if case.fold == publisher]
        asked = {case.relevant[0] for case in inside}
        skills = [skill for skill in catalog if skill["source"] == publisher]
        others = _sample(
            [skill for skill in skills if skill["dir"] not in asked], max(PROJECT_SKILLS - len(asked), 30), chance
        )
        publishers[publisher] = [skill for skill in skills if skill["dir"] in asked] + others, inside
    for folder in sorted((data / "projects").glob("*/")):
        skills = read_rows(folder / "skills.jsonl.gz")
        # A project that is one of the catalog's publishers keeps that publisher's requests.
        texts = {skill["text"] for skill in skills}
        name = next((key for key, (known, _) in publishers.items() if known[0]["text"] in texts), folder.name)
        inside = publishers[name][1] if name in publishers else []
        if (prompts := folder / "prompts.jsonl").exists():
            inside += [Case("prompts", name, row["query"], row["relevant"], folder.name) for row in read_rows(prompts)]
        if (pasted := folder / "pasted.jsonl").exists():
            inside += [Case("pasted", name, row["query"], row["relevant"]) for row in read_rows(pasted)]
        if (traffic := folder / "traffic.jsonl").exists():
            inside += [case._replace(origin=folder.name) for case in _unlabelled("traffic", read_rows(traffic))]
        publishers[name] = skills, inside
    skills = [_skill(row["name"], row["description"]) for row in read_rows(OWN / "queries/brief/skills.jsonl")]
    rows = read_rows(OWN / "queries/brief/requests.jsonl")
    return publishers | {"brief": (skills, [Case("everyday", "brief", row["query"], row["relevant"]) for row in rows])}


def _unlabelled(kind, rows):
    """Folds are runs of rows, since neighbouring turns come from the same session."""
    return [Case(kind, f"part {4 * number // len(rows)}", row["query"], []) for number, row in enumerate(rows)]


def _sample(skills, size, chance):
    return chance.sample(skills, min(size, len(skills)))


def _skill(name, description):
    return {"dir": name, "text": f"---\nname: {name}\ndescription: >\n  {description}\n---\n\nFollow the steps.\n"}


def _one_line(skill):
    """A project's own skills are mostly far shorter than published ones."""
    description = re.search(r"(?s)description:[\s>|\"'-]*(.{40,200}?(?:\.\s|\n\S)|.{1,200})", skill["text"])[1]
    return _skill(skill["dir"], " ".join(re.sub(r"\n\S$", "", description).split()))


def _words_from(skill, fold, chance):
    """People also search by a word or two that they remember from a skill."""
    words = re.findall(r"\b[A-Za-z]{7,}\b", skill["text"].replace("description", ""))
    rare = [word for word in words if word[1:] != word[1:].lower()] or words
    queries = [chance.choice(rare), " ".join(words[(at := chance.randrange(len(words))) : at + 2])] if words else []
    return [Case("words", fold, query, [skill["dir"]]) for query in queries]
