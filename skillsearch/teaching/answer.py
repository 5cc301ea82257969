"""Reads the requests in a model's answer. Models wrap them in JSON, lists, code blocks and chatter."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from skillsearch.loading.io import unify_newlines
from skillsearch.loading.labelled import QUERY_KEYS
from skillsearch.ranking.analyzer import name_id
from skillsearch.render import reveal
from skillsearch.state.credentials import may_hold_credential

MAX_REQUESTS = 10
MAX_REQUEST_CHARS = 250
MAX_JSON_STARTS = 200  # each may cost a reading of the whole answer

_REQUEST_KEYS = (*QUERY_KEYS, "message", "request", "text", "example")
_LABEL_KEYS = ("relevant", "skill")
_TERMINAL_CODE = re.compile(r"\x1b\[[\d;?]*+[a-zA-Z]")
_THOUGHTS = re.compile(r"(?s)\A.*(?:</think(?:ing)?>|\.\.\.done thinking\.)")
_CODE_BLOCK = re.compile(r"(?ms)^ *+```[^\n]*+\n(.*?)(?:^ *+```|\Z)")
_JSON_START = re.compile(r"""(?m)(?:^|:)[ `]*+(?=\[\s*+["{]|\{\s*+")""")
_ITEM = re.compile(r"(?:[-*•+]|\(?\d{1,2}[.):])\s++(.+)|(\d{1,2}、.+|[\"“].*[\"”],?)")
_NOTE = re.compile(r"^\d{1,2}、|^\*\*[^*]{1,40}(?::\*\*|\*\*:) *+|(?<=[\"”])(?:,| [(—–-][^\"”]*+)$")
_QUOTED = re.compile(r"(\*\*|[`\"'*])((?:(?!\1).)+)\1|“()([^“”]+)”")
_HEADING = re.compile(r"#+ .*|.*[:：]\**")
_CHATTER = re.compile(
    r"(?i)\*\*.*\*\*|(?:sure|certainly|of course|okay)[,!.]|here(?: are| is|'s) .*(?:messages|examples|requests)"
    r"|let me know if|(?:i )?hope (?:this|these)|would you like|want me to|note:"
    r"|(?:these|each) (?:\w+ )?(?:messages?|examples?)"
    r"|i(?: am|'m) (?:sorry|unable)|i apologi[sz]e|i (?:can't|cannot|won't) (?:help|assist|comply|write|provide)"
)


def read_answer(answer: str, name: str, prompt: str) -> list[str]:
    """Up to ten distinct requests for the skill `name`. What only repeats a line of the `prompt` is none."""
    seen = set(map(name_id, prompt.splitlines()))
    requests = []
    for text in _texts(answer, name):
        request = " ".join(text.split())
        is_plain = len(request) <= MAX_REQUEST_CHARS and reveal(request) == request and any(map(str.isalpha, request))
        if is_plain and name_id(request) not in seen and not may_hold_credential(request):
            seen.add(name_id(request))
            requests.append(request)
    return requests[:MAX_REQUESTS]


def _texts(answer: str, name: str) -> list[str]:
    text = _THOUGHTS.sub("", _TERMINAL_CODE.sub("", unify_newlines(answer)))
    text = "\n".join(_CODE_BLOCK.findall(text)) or text
    values = list(_json_values(text))
    if not values:
        return _listed(text)
    try:
        return [request for value in values for request in _in_json(value, name)]
    except RecursionError:
        return []


def _json_values(text: str) -> Iterator[object]:
    end = 0
    for _ in range(MAX_JSON_STARTS):
        start = _JSON_START.search(text, end)
        if not start:
            return
        end = start.end() + 1
        with suppress(ValueError, RecursionError):
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start.end())
            yield value


def _in_json(value: object, name: str) -> list[str]:
    if isinstance(value, list):
        return [text for item in value for text in ([item] if isinstance(item, str) else _in_json(item, name))]
    if not isinstance(value, dict) or any(value.get(key, name) not in (name, [name]) for key in _LABEL_KEYS):
        return []
    if isinstance(value.get("result"), str):  # as from `claude -p --output-format json`
        return _texts(value["result"], name)
    if name in value and isinstance(value[name], list):
        return _in_json(value[name], name)
    texts = [value[key] for key in _REQUEST_KEYS if isinstance(value.get(key), str)]
    return texts[:1] or [text for part in value.values() if isinstance(part, list) for text in _in_json(part, name)]


def _listed(text: str) -> list[str]:
    """The items of a list if there is one, and else the plain lines. One line alone is a refusal or an error."""
    lines = [line.strip() for line in text.split("\n")]
    items = [item[1] or item[2] for item in map(_ITEM.fullmatch, lines) if item]
    if len(items) > 1:
        return [_unquote(_NOTE.sub("", item)) for item in items if not _HEADING.fullmatch(item)]
    paragraphs = [part.split("\n") for part in re.split(r"\n\n+", "\n".join(lines).strip())]
    blocks = [paragraph for paragraph in paragraphs if len(paragraph) > 1] or paragraphs
    plain = [line for block in blocks for line in block if not _HEADING.fullmatch(line) and not _CHATTER.match(line)]
    return plain if len(plain) > 1 else []


def _unquote(item: str) -> str:
    quoted = _QUOTED.fullmatch(item)
    return _unquote(quoted[2] or quoted[4]) if quoted else item
