"""Writes `skillsearch/ranking/data/vocabulary.txt` from the requests and skills that the encoder was tuned on.

The data holds `skills.jsonl.gz` and `requests.jsonl.gz`, as for `training/`. Run `benchmarks.fit` afterwards.
"""

import math
import textwrap
from collections import Counter, defaultdict
from functools import cache

from benchmarks.data import read_rows
from benchmarks.harness import argument_parser
from skillsearch.index.documents import split_exclusions
from skillsearch.ranking import analyzer, tables

KINDS = ("everyday", "working", "report", "example")  # the English requests that read as a person's
# A term that is in fewer skills and fewer requests gets the defaults.
MIN_SKILLS = 80
MIN_REQUESTS = 25
PRIOR_REQUESTS = 6
PRIOR_SKILLS = 40
word_terms = cache(analyzer.word_terms)


def terms(text):
    words = analyzer.split_words(analyzer.encode(text))
    return {term for word in set(words) if word.isascii() for term in word_terms(word)}


def main():
    data = argument_parser(__doc__, runs_on_fixtures=False).parse_args().data
    skills = read_rows(data / "skills.jsonl.gz")
    heads = {skill["id"]: terms(f"{skill['name']} {split_exclusions(skill['head']).purpose}") for skill in skills}
    described = Counter(term for head in heads.values() for term in head)
    asked = Counter()
    matched = Counter()
    for request in read_rows(data / "requests.jsonl.gz"):
        if request["kind"] in KINDS:
            found = terms(request["text"])
            asked.update(found)
            matched.update(found & heads[request["skill"]])

    def levels(term):
        """The term's recall, in tenths, and its IDF."""
        recall = (matched[term] + PRIOR_REQUESTS / 2) / (asked[term] + PRIOR_REQUESTS)
        idf = math.log(len(heads) / (described[term] + PRIOR_SKILLS))
        return max(round(10 * recall), 1), round(idf)

    defaults = levels("")
    groups = defaultdict(list, {defaults: ["*"]})
    for term in sorted(described | asked):
        is_common = described[term] >= MIN_SKILLS or asked[term] >= MIN_REQUESTS
        if is_common and levels(term) != defaults:
            groups[levels(term)].append(term)
    file = tables.DATA / "vocabulary.txt"
    sections = [file.read_text().partition("\n\n")[0]]  # the comment stays
    for (recall, idf), group in sorted(groups.items()):
        sections.append(f"[{recall} {idf}]\n{textwrap.fill(' '.join(group), 120)}")
    file.write_text("\n\n".join(sections) + "\n")


if __name__ == "__main__":
    main()
