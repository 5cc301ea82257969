"""The code skills. A new one is a function and an entry in `CODE_SKILLS`."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from datetime import timezone as fixed_zone
from itertools import groupby
from typing import Any

from skillsearch.errors import InputError
from skillsearch.tools.calculator import ALLOWED, calculator
from skillsearch.tools.registry import READ_ONLY, ToolSpec, object_schema
from skillsearch.tools.units import unit_convert

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")  # whatever the locale
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?")
_WORD = r"(?V1)[\p{Han}\p{Hiragana}]|LETTER+(?:(?:['’-]|(?<=\d)[.,](?=\d))LETTER+)*".replace(
    "LETTER", r"[\p{L}\p{M}\p{N}_--\p{Han}\p{Hiragana}\p{Variation_Selector}]"
)


def get_current_time(timezone: str | None = None) -> dict[str, str]:
    now = datetime.now(_zone(timezone.strip())) if timezone else datetime.now().astimezone()
    return {
        "date": now.date().isoformat(),
        "time": now.time().isoformat("seconds"),
        "weekday": WEEKDAYS[now.weekday()],
        "timezone": str(now.tzinfo),
        "iso": now.isoformat(timespec="seconds"),
    }


def _zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo, available_timezones

    offset = _OFFSET.fullmatch(name.lower())
    if offset:
        sign, hours, minutes = offset.groups("0")
        return fixed_zone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name.lower().replace(" ", "_"):
                return ZoneInfo(known)
    raise InputError(f"unknown time zone {name[:60]!r}; use a name such as Asia/Shanghai, or an offset such as UTC+8")


def analyze_text(text: str) -> dict[str, int]:
    import regex

    lines = text.splitlines()
    return {
        "characters": len(text),
        "words": len(regex.findall(_WORD, text)),
        "lines": len(lines),
        "paragraphs": sum(filled for filled, _ in groupby(bool(line.strip()) for line in lines)),
    }


def code_skill(function: Callable[..., object], description: str, input_schema: dict[str, Any]) -> ToolSpec:
    """A read-only tool, named after `function`, that returns `{"result": ...}`."""
    return ToolSpec(
        function.__name__, description, input_schema, lambda **given: {"result": function(**given)}, READ_ONLY
    )


_TEXT = {"type": "string"}
CODE_SKILLS = [
    code_skill(
        calculator,
        f"Work out an arithmetic expression of {ALLOWED}. ^ is a power, angles are in radians, and log is natural.",
        object_schema({"expression": _TEXT}),
    ),
    code_skill(
        unit_convert,
        "Convert a length, a mass or a temperature. Give each unit by symbol or name, such as km, pounds or °F.",
        object_schema({"value": {"type": "number"}, "from_unit": _TEXT, "to_unit": _TEXT}),
    ),
    code_skill(
        get_current_time,
        "Get the date, time and weekday: here, or in a time zone such as Asia/Shanghai or UTC+8.",
        object_schema({}, {"timezone": {"type": ["string", "null"]}}),
    ),
    code_skill(
        analyze_text,
        "Count the characters, words, lines and paragraphs of a text. Each Chinese character counts as a word.",
        object_schema({"text": _TEXT}),
    ),
]
