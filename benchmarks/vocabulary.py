"""Writes `skillsearch/ranking/data/vocabulary.txt` from the requests and skills that the encoder was tuned on.

    python -m benchmarks.vocabulary --data DIR

DIR holds `skills.jsonl.gz` and `requests.jsonl.gz`, as for `training/`. Run `benchmarks.fit` afterwards.
"""

import argparse
import math
import textwrap
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

from benchmarks.data import read_rows
from skillsearch.index.documents import split_exclusions
from skillsearch.ranking import analyzer, tables

KINDS = ("everyday", "working", "report", "example")  # the English requests that read as a person's
MIN_SKILLS, MIN_REQUESTS = 80, 25  # a rarer term gets the defaults
PRIOR_REQUESTS, PRIOR_SKILLS = 6, 40
word_terms = cache(analyzer.word_terms)


def terms(text):
    words = analyzer.split_words(analyzer.encode(text))
    return {term for word in set(words) if word.isascii() for term in word_terms(word)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    skills = read_rows(data / "skills.jsonl.gz")
    heads = {skill["id"]: terms(f"{skill['name']} {split_exclusions(skill['head']).purpose}") for skill in skills}
    df, asked, matched = Counter(term for head in heads.values() for term in head), Counter(), Counter()
    for request in read_rows(data / "requests.jsonl.gz"):
        if request["kind"] in KINDS:
            asked.update(found := terms(request["text"]))
            matched.update(found & heads[request["skill"]])

    def levels(term):
        recall = (matched[term] + PRIOR_REQUESTS / 2) / (asked[term] + PRIOR_REQUESTS)
        return max(round(10 * recall), 1), round(math.log(len(heads) / (df[term] + PRIOR_SKILLS)))

    groups = defaultdict(list, {levels(""): ["*"]})
    for term in sorted(df | asked):
        if (df[term] >= MIN_SKILLS or asked[term] >= MIN_REQUESTS) and levels(term) != levels(""):
            groups[levels(term)].append(term)
    file = tables.DATA / "vocabulary.txt"
    sections = [file.read_text().partition("\n\n")[0]]  # the comment stays
    for (recall, idf), group in sorted(groups.items()):
        sections.append(f"[{recall} {idf}]\n{textwrap.fill(' '.join(group), 120)}")
    file.write_text("\n\n".join(sections) + "\n")


if __name__ == "__main__":
    main()
