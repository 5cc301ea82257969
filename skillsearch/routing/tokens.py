"""A count of tokens that needs no tokenizer."""

import math
from bisect import bisect_right

ASCII_CHARS_PER_TOKEN = 4


def estimate_tokens(text: str) -> int:
    """A quarter for an ASCII character, a half for a Greek or Cyrillic one, and one for a Chinese one."""
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return math.ceil(len(text.encode("ascii", "ignore")) / ASCII_CHARS_PER_TOKEN + extra_bytes / 2)


def fitting_chars(text: str, tokens: int) -> int:
    """The length of the longest start of `text` that takes no more than `tokens`."""
    return bisect_right(range(1, len(text) + 1), tokens, key=lambda length: estimate_tokens(text[:length]))
