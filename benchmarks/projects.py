"""The projects and labelled requests that the ranker is fitted on, all made from one catalog."""

import random
import re
from pathlib import Path
from typing import NamedTuple

from benchmarks.data import read_queries

PROJECT_SKILLS, TINY_SIZES, BRIEF_SIZES = 48, (1, 2, 10), (2, 5, 12, 30)
PASTED_WORDS = (30, 100, 300, 1000)
LABELLED = ("prompts", "paraphrase", "short", "crosslingual")


class Case(NamedTuple):
    group: str
    publisher: str
    query: str
    relevant: list[str]


def make_projects(skills, data):
    """The whole catalog; each publisher's skills in projects of about 48; of 1, 2 and 10; and cut short."""
    chance, own = random.Random(0), read_queries(Path(__file__).parent)
    by_dir = {skill["dir"]: skill for skill in skills}
    cases = [
        Case(name, by_dir[row["relevant"][0]]["source"], row["query"], row["relevant"])
        for sets in (read_queries(data), own)
        for name in LABELLED
        for row in sets.get(name, [])
    ]
    small_talk = [Case("small talk", "", row["query"], []) for row in own["nomatch"]]

    def project(size, members):
        dirs, publisher = {skill["dir"] for skill in members}, members[0]["source"]
        inside = [case for case in cases if case.relevant[0] in dirs]
        elsewhere = [case for case in cases if case.publisher != publisher]
        share = {"small": 1, "brief": 0.4, "tiny": 0.1}[size]
        rows = inside + chance.sample(small_talk, int(120 * share))
        rows += [case._replace(group="off topic", relevant=[]) for case in chance.sample(elsewhere, int(40 * share))]
        prompts = [case for case in inside if case.group == "prompts"]
        rows += [_with_paste(case, skills, chance) for case in chance.sample(prompts, len(prompts) // 3)]
        rows += [case for skill in members[:12] for case in _words_from(skill, chance)]
        return members, [case._replace(group=f"{size} {case.group}") for case in rows]

    large = [case for case in cases if case.group != "paraphrase"] + small_talk[::3]
    large += [case for skill in chance.sample(skills, min(len(skills), 60)) for case in _words_from(skill, chance)]
    projects = [(skills, [case._replace(group=f"large {case.group}") for case in large])]
    for publisher in sorted({case.publisher for case in cases}):
        asked = sorted({case.relevant[0] for case in cases if case.publisher == publisher})
        members = [skill for skill in skills if skill["source"] == publisher]
        if len(asked) <= PROJECT_SKILLS < len(members) and publisher in {row["source"] for row in own["prompts"]}:
            members = [by_dir[name] for name in asked]
        chance.shuffle(members)
        parts = max(round(len(members) / PROJECT_SKILLS), 1)
        projects += [project("small", members[part::parts]) for part in range(parts)]
        for size in TINY_SIZES * 4:
            projects.append(project("tiny", [by_dir[name] for name in chance.sample(asked, min(size, len(asked)))]))
        for size in BRIEF_SIZES:
            chosen = chance.sample(asked, min(size, len(asked)))
            projects.append(project("brief", [_shortened(by_dir[name], chance) for name in chosen]))
    return projects


def _shortened(skill, chance):
    """A project's own skills are mostly far shorter than published ones."""
    end = skill["text"].find("\n---", 3) + chance.randrange(100, 2000)
    return skill | {"text": skill["text"][:end]}


def _with_paste(case, skills, chance):
    """People paste a log or a document after a request, or before it."""
    sample = chance.sample(skills, min(len(skills), 20))
    other = chance.choice([skill for skill in sample if skill["source"] != case.publisher] or sample)
    words = other["text"].replace("`", "").split()
    parts = [case.query, " ".join(words[len(words) // 4 :][: chance.choice(PASTED_WORDS)])]
    return case._replace(group="pasted", query="\n\n".join(parts[:: chance.choice((1, 1, -1))]))


def _words_from(skill, chance):
    """People also search by a word or two that they remember from a skill."""
    words = re.findall(r"\b[A-Za-z]{7,}\b", skill["text"])
    rare = [word for word in words if word[1:] != word[1:].lower()] or words
    queries = [chance.choice(rare), " ".join(words[(at := chance.randrange(len(words))) : at + 2])] if words else []
    return [Case("words", skill["source"], query, [skill["dir"]]) for query in queries]
