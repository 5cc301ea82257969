"""Pydantic models of the library's result types, from which the servers publish their JSON Schemas."""

from functools import cache
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

from pydantic import BaseModel, create_model


class Error(BaseModel):
    """A call that failed."""

    error: str


@cache
def model_of(shape: Any) -> Any:
    """`shape` with a model in place of each TypedDict, which pydantic takes as it is only from Python 3.12 on."""
    if get_origin(shape) is list:
        return list[model_of(get_args(shape)[0])]  # type: ignore[misc]
    if not is_typeddict(shape):
        return shape
    fields: dict[str, Any] = {
        name: (model_of(hint), ... if name in shape.__required_keys__ else None)
        for name, hint in get_type_hints(shape).items()
    }
    return create_model(shape.__name__, __doc__=shape.__doc__, **fields)
