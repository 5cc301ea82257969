"""`@tool`, `@agent` and `@hook`. Each returns what it decorates, so that it can still be called and tested."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints, is_typeddict

from skillsearch.errors import InputError
from skillsearch.sdk.runtime import PythonSkill, PythonSkillDefinition, as_list, get_registry
from skillsearch.tools.calling import Event, hooks
from skillsearch.tools.registry import ToolSpec

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type[Any])


def tool(name: str | None = None, description: str | None = None) -> Callable[[F], F]:
    """Make a function a tool. A method of an `@agent` class is a tool for that skill alone.

    `name` and `description` default to the function's name and docstring. The schema comes from its signature.
    Parameters may have any type that pydantic can read from JSON, and arrive as that type; any other is an
    `InputError`, as is a name that cannot be used. `Annotated[int, "text"]` describes a parameter.
    """
    if callable(name):
        raise InputError("write @tool(), with brackets")

    def register(function: F) -> F:
        text = description or inspect.getdoc(function) or ""
        parameters = list(inspect.signature(function).parameters.values())
        is_method = bool(parameters) and parameters[0].name == "self"
        spec = _tool_spec(name or function.__name__, text, function, parameters[1:] if is_method else parameters)
        if is_method:
            vars(function)["tool_spec"] = spec
        else:
            get_registry().tools.register(spec, replace=True)
        return function

    return register


def agent(
    name: str,
    description: str,
    tools: str | Iterable[str | Callable[..., Any]] | None = None,
    system_prompt: str = "",
    trigger_keywords: str | Iterable[str] | None = None,
    version: str = "1.0.0",
    max_iterations: int = 5,
) -> Callable[[C], C]:
    """Make a class with `async def on_message(self, message: str) -> str` a skill. Each use makes a new instance.

    `description` says what it does and when to use it. `system_prompt` is its body, which is searched and can be
    loaded. `trigger_keywords` are words or phrases that offer it first. A folder's skill wins a clash of `name`.
    `self.call_tool` may call `tools`, which are names or `@tool` functions, at most `max_iterations` times in one use.
    An argument that cannot be used, or a class with no `on_message`, is an `InputError`.
    """
    if not all(isinstance(text, str) and text.strip() for text in (name, description)) or not name.isprintable():
        raise InputError("@agent needs a name on one line, and a description")
    if not isinstance(max_iterations, int) or max_iterations < 0:
        raise InputError(f"max_iterations must be a whole number of 0 or more, not {max_iterations!r}")
    tool_names = [_tool_name(item) for item in as_list(tools)]
    keywords = as_list(trigger_keywords)

    def register(cls: C) -> C:
        if not callable(getattr(cls, "on_message", None)):
            raise InputError(f"{cls.__name__} needs a method `async def on_message(self, message: str) -> str`")
        cls.definition = PythonSkillDefinition(
            name.strip(), description, tool_names, system_prompt, keywords, str(version), max_iterations, cls
        )
        if not issubclass(cls, PythonSkill):
            cls.call_tool = PythonSkill.call_tool
        get_registry().agents = {**get_registry().agents, name.strip(): cls.definition}
        return cls

    return register


def hook(event: Event) -> Callable[[F], F]:
    """Call a function, sync or async, with a dict of details at each `event`: "routed", "loaded" or "tool_called".

    One that raises stops nothing.
    """
    if event not in hooks:
        raise InputError(f"there is no event {event!r}; choose among {', '.join(hooks)}")

    def register(function: F) -> F:
        hooks[event].append(function)
        return function

    return register


def _tool_spec(name: str, text: str, function: Callable[..., Any], parameters: list[inspect.Parameter]) -> ToolSpec:
    import pydantic  # slow to import

    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for parameter in parameters:
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise InputError(f"cannot use the parameter {parameter.name!r} of {name}: arguments are passed by keyword")
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            default = ... if parameter.default is parameter.empty else parameter.default
            # By alias, since pydantic keeps names such as `json` and `schema` for itself.
            field = pydantic.Field(default, alias=parameter.name)
            fields[f"argument_{parameter.name}"] = (_for_pydantic(hints.get(parameter.name, Any)), field)
    takes_more = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    config = pydantic.ConfigDict(extra="allow" if takes_more else "forbid")

    class Schema(pydantic.json_schema.GenerateJsonSchema):
        ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

        def field_title_should_be_set(self, schema: object) -> bool:
            return False  # a title only repeats the name, and costs tokens in every request

    try:
        model = pydantic.create_model(name, __config__=config, **fields)
        schema = {"required": [], **model.model_json_schema(schema_generator=Schema)}
    except pydantic.PydanticUserError as error:
        raise InputError(f"a model cannot send the parameters of {name}: {error.message.splitlines()[0]}") from error
    del schema["title"]

    @wraps(function)
    def handler(*instance: object, **arguments: Any) -> Any:
        try:
            parsed = model.model_validate(arguments)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"bad argument {'.'.join(map(str, fault['loc']))!r}: {fault['msg']}") from error
        values = {key: getattr(parsed, f"argument_{key}", value) for key, value in arguments.items()}
        return function(*instance, **values)

    return ToolSpec(name, text, schema, handler)


def _for_pydantic(hint: Any) -> Any:
    """The same type in a form that pydantic reads: it ignores text in `Annotated`, and Python 3.11's `TypedDict`."""
    import pydantic
    import typing_extensions

    origin = get_origin(hint)
    inner = get_args(hint)
    if is_typeddict(hint):
        fields = {}
        for key, kind in get_type_hints(hint).items():
            mark: Any = typing_extensions.Required if key in hint.__required_keys__ else typing_extensions.NotRequired
            fields[key] = mark[_for_pydantic(kind)]
        return typing_extensions.TypedDict(hint.__name__, fields)  # type: ignore[operator]
    if origin is Annotated:
        notes = [pydantic.Field(description=note) if isinstance(note, str) else note for note in inner[1:]]
        return Annotated[_for_pydantic(inner[0]), *notes]
    if not inner or origin is Literal:
        return hint
    generic: Any = {UnionType: Union, Iterable: list}.get(origin, origin)  # pydantic would pass a one-shot iterator
    return generic[tuple(map(_for_pydantic, inner))]


def _tool_name(item: str | Callable[..., Any]) -> str:
    if isinstance(item, str):
        return item
    for spec in get_registry().tools:
        if item in (spec.handler, getattr(spec.handler, "__wrapped__", spec.handler)):
            return spec.name
    raise InputError(f"{item!r} is not a tool; give a tool's name, or a function that has @tool")
