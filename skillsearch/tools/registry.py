"""`ToolSpec` and `ToolRegistry`: tools by name, checked and called for a model."""

import json
import logging
import re
import reprlib
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from skillsearch.errors import InputError, NotFoundError, SkillSearchError
from skillsearch.render import escape_tags
from skillsearch.tools.calling import aemit, emit, run_async, run_sync

logger = logging.getLogger(__name__)

Arguments = Mapping[str, Any] | str | None
TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what the model providers accept
MAX_ERROR_CHARS = 2000
READ_ONLY = {"read_only": True}


@dataclass(frozen=True)
class ToolSpec:
    """One tool.

    Attributes:
        name: 1 to 64 ASCII letters, digits, `_` and `-`.
        description: What the model reads to choose it.
        input_schema: A JSON schema of its arguments.
        handler: A sync or async function that takes them by keyword. What is not a dict comes back as `result`.
        metadata: Anything else. `read_only` tells MCP hosts that it changes nothing. A tool whose `excludes` names
            another's `family` cannot share a registry with it.
    """

    name: str
    description: str
    input_schema: Mapping[str, Any]
    handler: Callable[..., Any]
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not TOOL_NAME.fullmatch(self.name):
            raise InputError(f"cannot name a tool {self.name!r}; use 1 to 64 ASCII letters, digits, '_' and '-'")


def object_schema(required: Mapping[str, Any], optional: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The input schema of a tool that takes these arguments and no others."""
    properties = {**required, **(optional or {})}
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


class ToolRegistry:
    """Tools by name, starting with `specs`. It checks a model's calls and runs them. Iterating gives the specs.

    The tools of the registry that it `inherits`, present and future, show here unless one here has the same name.
    """

    def __init__(self, specs: Iterable[ToolSpec] = (), inherits: "ToolRegistry | None" = None) -> None:
        self._specs: ChainMap[str, ToolSpec] = ChainMap() if inherits is None else inherits._specs.new_child()
        for spec in specs:
            self.register(spec)

    def register(self, spec: ToolSpec, *, replace: bool = False) -> None:
        """Add the tool `spec`. With `replace`, it may take the place of one with the same name.

        A taken name, or a tool that may not be given together with another here, is an `InputError`.
        """
        if spec.name in self._specs.maps[0] and not replace:
            raise InputError(f"there is already a tool named {spec.name!r}; rename yours, or pass replace=True")
        for known in self:
            for one, other in ((spec, known), (known, spec)):
                family = one.metadata.get("excludes")
                if family and family == other.metadata.get("family"):
                    raise InputError(
                        f"cannot add {spec.name}: {other.name} would bypass the limits of {one.name}. "
                        f"Give a model either the {one.metadata.get('family')} tools or the {family} tools"
                    )
        self._specs[spec.name] = spec

    def get(self, name: str) -> ToolSpec | None:
        """The tool called `name`, or None."""
        return self._specs.get(name)

    def names(self) -> list[str]:
        """The tools' names, in the order they were added."""
        return list(self._specs)

    def __iter__(self) -> Iterator[ToolSpec]:
        return iter(list(self._specs.values()))

    def __len__(self) -> int:
        return len(self._specs)

    def __contains__(self, name: str) -> bool:
        return name in self._specs

    async def call(self, name: str, arguments: Arguments = None) -> dict[str, Any]:
        """Check a call of the tool `name` against its schema, and run it. A sync handler runs on a worker thread.

        `arguments` are a dict, or its JSON text. Any failure comes back as `{"error": message}`, worded for the model.
        """
        try:
            handler = await run_async(self._bind, name, arguments)
            result = _as_result(await run_async(handler))
        except Exception as error:
            result = error_result(name, error)
        await aemit("tool_called", tool=name, arguments=arguments, result=result)
        return result

    def call_sync(self, name: str, arguments: Arguments = None) -> dict[str, Any]:
        """`call`, for code that is not async."""
        try:
            result = _as_result(run_sync(self._bind(name, arguments)))
        except Exception as error:
            result = error_result(name, error)
        emit("tool_called", tool=name, arguments=arguments, result=result)
        return result

    def to_anthropic(self) -> list[dict[str, Any]]:
        """The definitions to pass as `tools` to Anthropic's Messages API."""
        return [_definition(spec, "input_schema") for spec in self]

    def to_openai(self, *, responses: bool = False) -> list[dict[str, Any]]:
        """The definitions to pass as `tools` to OpenAI's Chat Completions, or with `responses` to Responses."""
        functions = [_definition(spec, "parameters") for spec in self]
        if responses:
            return [{"type": "function", **function, "strict": False} for function in functions]
        return [{"type": "function", "function": function} for function in functions]

    def _bind(self, name: str, arguments: Arguments) -> Callable[[], Any]:
        spec = self.get(name)
        if spec is None:
            raise NotFoundError(f"there is no tool {reprlib.repr(name)}; the tools are: {', '.join(self.names())}")
        try:
            given = json.loads(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
        except ValueError as error:
            raise InputError(f"the arguments of {name} are not valid JSON: {error}") from error
        if not isinstance(given, Mapping | None):
            raise InputError(f"the arguments of {name} must be a JSON object, not {reprlib.repr(given)}")
        return partial(spec.handler, **_check_arguments(name, dict(given or {}), dict(spec.input_schema)))


def _check_arguments(name: str, arguments: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    from jsonschema import Draft202012Validator, exceptions, validators  # slow to import

    properties = schema.get("properties", {})
    validator = validators.validator_for(schema, Draft202012Validator)(schema)
    fault = exceptions.best_match(validator.iter_errors(arguments))
    if fault:
        place = f"argument {'.'.join(map(str, fault.absolute_path))!r}" if fault.absolute_path else "arguments"
        reason = fault.message.replace(repr(fault.instance), reprlib.repr(fault.instance), 1)
        raise InputError(f"bad {place}: {reason}. {name} takes: {', '.join(properties) or 'none'}")
    for key, value in arguments.items():  # JSON Schema takes 2.0 for an integer, and some models send only that
        if isinstance(value, float) and _is_integer(properties.get(key)):
            arguments[key] = int(value)
    return arguments


def _is_integer(schema: object) -> bool:
    choices = schema.get("anyOf", [schema]) if isinstance(schema, Mapping) else []
    return [choice.get("type") for choice in choices if choice != {"type": "null"}] == ["integer"]


def _definition(spec: ToolSpec, schema_key: str) -> dict[str, Any]:
    return {"name": spec.name, "description": spec.description, schema_key: deepcopy(dict(spec.input_schema))}


def _as_result(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"result": value}


def error_result(name: str, error: Exception) -> dict[str, Any]:
    """A failure as a tool's result. One that this library did not raise is logged with its traceback too."""
    message = str(error)
    if not isinstance(error, SkillSearchError):
        logger.warning("%s failed", name, exc_info=error)
        message = f"{name} failed: {type(error).__name__}: {error}"
    return {"error": escape_tags(message[:MAX_ERROR_CHARS])[:MAX_ERROR_CHARS]}
