"""What the public classes share: async forms of their methods, and closing through `with`."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, Self, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def awaitable(method: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The async form of a method: it runs on a worker thread, and is looked up by name so that overrides count."""

    @wraps(method)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        import asyncio

        override: Callable[..., T] = getattr(args[0], method.__name__)
        return await asyncio.to_thread(override, *args[1:], **kwargs)

    return call


class Closing:
    """Gives `with`, `async with` and `aclose` to a class that has a `close`."""

    def close(self) -> None:
        """Free what it holds."""
        raise NotImplementedError

    aclose = awaitable(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
