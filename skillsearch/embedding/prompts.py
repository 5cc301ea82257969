"""The prefixes that some models were trained with but do not declare."""

import re
from typing import NamedTuple


class Prompts(NamedTuple):
    query: str = ""
    document: str = ""


UNDECLARED = {
    r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)": Prompts("query: ", "passage: "),
    r"nomic-embed-text": Prompts("search_query: ", "search_document: "),
}


def prompts_by_name(model: str) -> Prompts:
    return next((prompts for family, prompts in UNDECLARED.items() if re.search(family, model.lower())), Prompts())
