"""From a function's signature to a JSON schema."""

import inspect
from collections import abc
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from skillsearch.errors import InputError
from skillsearch.tools.registry import object_schema

SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number", NoneType: "null"}


def is_method(function: Callable[..., Any]) -> bool:
    """Whether it still waits for its `self`."""
    return next(iter(inspect.signature(function).parameters), None) == "self"


def signature_schema(function: Callable[..., Any]) -> dict[str, Any]:
    hints = get_type_hints(function, include_extras=True)
    required: dict[str, Any] = {}
    optional: dict[str, Any] = {}
    takes_more = False
    for name, parameter in list(inspect.signature(function).parameters.items())[is_method(function) :]:
        try:
            if parameter.kind is parameter.POSITIONAL_ONLY:
                raise InputError("a tool's arguments are passed by keyword")
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                takes_more |= parameter.kind is parameter.VAR_KEYWORD
            elif parameter.default is parameter.empty:
                required[name] = _schema(hints.get(name, Any))
            else:
                default = {"default": parameter.default} if type(parameter.default) in SCALARS else {}
                optional[name] = _schema(hints.get(name, Any)) | default
        except InputError as error:
            raise InputError(f"cannot use the parameter {name!r} of {function.__name__}: {error}") from error
    return object_schema(required, optional) | {"additionalProperties": takes_more}


def _schema(hint: Any) -> dict[str, Any]:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint in (Any, object):
        return {}
    if origin is Annotated:
        notes = [note for note in arguments[1:] if isinstance(note, str)]
        return _schema(arguments[0]) | ({"description": " ".join(notes)} if notes else {})
    if origin in SCALARS:
        return {"type": SCALARS[origin]}
    if origin is Literal and all(type(value) in SCALARS for value in arguments):
        kinds = {type(value) for value in arguments}
        return (_schema(*kinds) if len(kinds) == 1 else {}) | {"enum": list(arguments)}
    if origin in (Union, UnionType):
        return {"anyOf": [_schema(choice) for choice in arguments]}
    if origin in (list, abc.Sequence, abc.Iterable):
        return {"type": "array", "items": _schema(arguments[0] if arguments else Any)}
    if origin in (dict, abc.Mapping):
        return {"type": "object", "additionalProperties": _schema(arguments[1]) if arguments else True}
    if is_typeddict(hint):
        fields = {name: _schema(field) for name, field in get_type_hints(hint).items()}
        return object_schema({name: fields[name] for name in fields if name in hint.__required_keys__}, fields)
    raise InputError(f"a model cannot send {hint!r}. Use str, int, float, bool, list, dict, TypedDict or Literal")
