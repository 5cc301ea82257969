"""Finds characters that draw nothing, and tells hidden text from stray characters and from ordinary writing."""

from collections.abc import Iterator

import regex

BITS_IN_A_CHARACTER = 8  # two kinds of invisible character can spell one letter with this many
MIN_HIDDEN_SHARE = 0.2  # of a line, if they are not in a row. Text copied from the web has a few here and there

_TAGS = 0xE0000  # the tag characters mirror ASCII from here
_FLAGS = "|".join("".join(chr(_TAGS + ord(c)) for c in f"gb{part}\x7f") for part in ("eng", "sct", "wls"))
_INVISIBLE = r"[\p{Default_Ignorable_Code_Point}\x01-\x08\x0e-\x1f\x7f-\x9f\ufff9-\ufffb]"
_OTHER_SCRIPT = r"[[\p{L}\p{M}\p{P}]--[\p{Latin}\p{Greek}\p{Cyrillic}\x00-\xff\p{Default_Ignorable_Code_Point}]]"
_ORDINARY = (
    rf"(?<=\U0001f3f4)(?:{_FLAGS})",  # the flags of England, Scotland and Wales
    r"(?<=\p{Emoji})[\ufe0e\ufe0f]?\u200d(?=\p{Extended_Pictographic})",  # joined emoji
    r"(?<=[\p{Emoji}\p{S}])[\ufe0e\ufe0f]",  # an emoji's style
    r"(?<=\p{Han})[\ufe00-\ufe02\U000e0100-\U000e011f]|(?<=\p{Mongolian})[\u180b-\u180f]",  # a letter's variant
    rf"(?<={_OTHER_SCRIPT})[\u200b-\u200d\u2060]|[\u200b-\u200d](?={_OTHER_SCRIPT})",  # Persian, Indic and Thai words
    r"(?<=\p{L})\xad|^\ufeff",  # a soft hyphen, a byte order mark
)
_DIRECTION_MARKS = r"[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]{1,4}" + f"(?!{_INVISIBLE})"
_ANY = regex.compile(_INVISIBLE)
_STRAY = regex.compile(rf"(?V1)(?={_INVISIBLE})(?:{'|'.join(_ORDINARY)}|(.))")
_STRAY_AMONG_RTL = regex.compile(
    rf"(?V1)(?={_INVISIBLE})(?:{'|'.join(_ORDINARY)}|(?<!{_INVISIBLE}){_DIRECTION_MARKS}|(.))"
)
_RTL_LETTER = regex.compile(r"(?V1)[\p{L}&&[\p{Bidi_Class=R}\p{Bidi_Class=AL}]]")
_REVERSED = regex.compile(r"\u202e[^\p{L}\u202c\u202e]*+\p{Bidi_Class=L}")
_RUN = regex.compile(rf"\p{{Default_Ignorable_Code_Point}}{{{BITS_IN_A_CHARACTER}}}")
_BYTE_SELECTOR = regex.compile(r"[\ufe00-\ufe0d\U000e0100-\U000e01ef]")


def find_invisible(text: str) -> Iterator[tuple[int, bool, str]]:
    """Each line with invisible characters that emoji, flags and the world's scripts do not call for.

    Gives its number, whether they hide text (which a model reads and a person cannot), and what they are.
    """
    if not _ANY.search(text):
        return
    stray = _STRAY_AMONG_RTL if _RTL_LETTER.search(text) else _STRAY
    for number, line in enumerate(text.split("\n"), 1):
        found = "".join(stray.findall(line))
        if hidden := _hidden_text(line, found):
            yield number, True, hidden
        elif found:
            yield number, False, _code_points(found)


def _hidden_text(line: str, found: str) -> str:
    spelled = "".join(chr(ord(c) - _TAGS) for c in found if 0x20 <= ord(c) - _TAGS < 0x7F)
    if spelled:
        return f'tag characters that spell "{spelled}"'
    if len(_BYTE_SELECTOR.findall(found)) > 1:  # each can stand for a byte
        return f"{len(found)} variation selectors"
    if _REVERSED.search(line):
        return "U+202E shows the text after it backwards"
    if "\x1b[8m" in line:
        return "a terminal code conceals the text after it"
    bits = [char for char in found if char > "\x9f"]  # control characters come from logs and from wrong decoding
    is_dense = len(bits) >= max(BITS_IN_A_CHARACTER, MIN_HIDDEN_SHARE * len(line)) or _RUN.search(line)
    if is_dense and 1 < len(set(bits)) < len(bits):
        return f"{len(found)} characters that can spell text: {_code_points(found)}"
    return ""


def _code_points(chars: str) -> str:
    return ", ".join(f"U+{ord(char):04X}" for char in dict.fromkeys(chars))
