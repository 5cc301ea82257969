"""The fields that keep a skill from a model. In doubt they hold: what was shown by mistake cannot be taken back."""

import re

from skillsearch.loading.fields import FALSE_WORDS, HIDING_FLAG, TRUE_WORDS, canonical
from skillsearch.loading.frontmatter import Frontmatter

_IS = r"""["']?[^\S\n]*+[:：=]\s*+["']?"""
_HIDDEN = rf"{HIDING_FLAG.replace('-', '[-_ ]?')}{_IS}(?:{'|'.join(TRUE_WORDS)})"
_FLAG = rf"(?:(?P<hidden>{_HIDDEN})|(?P<fork>context{_IS}fork))\b"
# In valid YAML a neighbour's open quote can swallow a line at the margin. In broken YAML a flag can be anywhere.
_AT_THE_MARGIN = re.compile(rf"\n{_FLAG}", re.IGNORECASE)
_BEGINNING_A_LINE = re.compile(rf"""^[^\w#\n]*+(?:#.*+|{_FLAG})""", re.IGNORECASE | re.MULTILINE)
_ENDING_A_LINE = re.compile(rf"""^[^\S\n]*+#.*+|\b{_FLAG}["',;]*+[^\S\n]*+$""", re.IGNORECASE | re.MULTILINE)


def safety_flags(document: Frontmatter) -> set[str | None]:
    """Which of "hidden" and "fork" hold."""
    patterns = (_AT_THE_MARGIN,) if document.is_yaml else (_BEGINNING_A_LINE, _ENDING_A_LINE)
    # Where no frontmatter was made out, its fields may still be there, above any example in a code block.
    source = document.source if document.fences else document.body.partition("```")[0]
    flags = {match.lastgroup for pattern in patterns for match in pattern.finditer("\n" + source)}
    for key, value in document.fields.items():
        word, spelled = value.strip().lower() if isinstance(value, str) else value, canonical(key)
        if spelled == "context" and word == "fork":
            flags.add("fork")
        elif spelled.replace("-", "") == HIDING_FLAG.replace("-", "") and word not in ("", "null", "~", *FALSE_WORDS):
            flags.add("hidden")
    return flags
