"""Writes `skillsearch/ranking/vocabulary.py` from the requests and skills that the encoder was tuned on.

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
from skillsearch.ranking import analyzer

KINDS = ("everyday", "working", "report", "example")  # the English requests that read as a person's
MIN_SKILLS, MIN_REQUESTS = 80, 25  # a rarer term gets the defaults
PRIOR_REQUESTS, PRIOR_SKILLS = 6, 40
HEADER = '''"""How much each common English term says about a request's skill. Written by `benchmarks.vocabulary`.

A small catalog's own statistics cannot tell "make" from "invoice". These were counted on other, public skills and on
model-written requests for them. Each key is a term's recall and its IDF:

- recall: of ten requests that have the term, how many need a skill whose name or description has it too
- IDF: the natural logarithm of how rare it is in names and descriptions
"""

RARE = ({recall}, {idf})  # for a term that is not listed
_TERMS = {{
{rows}
}}
TERMS = {{term: levels for levels, terms in _TERMS.items() for term in terms.split()}}
'''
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

    groups, (recall, idf) = defaultdict(list), levels("")
    for term in sorted(df | asked):
        if (df[term] >= MIN_SKILLS or asked[term] >= MIN_REQUESTS) and levels(term) != (recall, idf):
            groups[levels(term)].append(term)
    lines = (f'{key}: """{" ".join(group)}""",' for key, group in sorted(groups.items()))
    rows = [textwrap.fill(line, 120, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines]
    text = HEADER.format(recall=recall, idf=idf, rows="\n".join(rows))
    Path(analyzer.__file__).with_name("vocabulary.py").write_text(text)


if __name__ == "__main__":
    main()
