"""What the LangChain middleware does in deepagents: it joins each subagent, and takes over the listing.

deepagents gives a subagent none of its parent's middleware, and lists its own skills after all other middleware has
run. So two of its steps are wrapped. Neither changes an agent that does not have our middleware.
"""

import copy
from collections.abc import Collection, Mapping
from functools import cache
from importlib import import_module
from typing import Any

from skillsearch.integrations._conversation import wrap
from skillsearch.render import skill_line
from skillsearch.routing.listing import has_listing
from skillsearch.routing.prompt import MENU_HEADING


@cache
def extend(kind: type) -> None:
    """Wrap the two steps, for middleware of this `kind`."""
    graph: Any = import_module("deepagents.graph")
    create_agent = graph.create_agent
    add_own_listing = graph.SkillsMiddleware.modify_request

    def create_with_subagents(*arguments: Any, middleware: Any = (), **options: Any) -> Any:
        ours = next((layer for layer in middleware if isinstance(layer, kind)), None)
        if ours:
            delegates = graph.SubAgentMiddleware
            middleware = [_share(layer, ours) if isinstance(layer, delegates) else layer for layer in middleware]
        return create_agent(*arguments, middleware=middleware, **options)

    def add_unless_ours_lists(self: Any, request: Any) -> Any:
        return request if _ours_lists(request.state) else add_own_listing(self, request)

    graph.create_agent = create_with_subagents
    graph.SkillsMiddleware.modify_request = add_unless_ours_lists


def own_names(state: Mapping[str, Any]) -> list[str]:
    """The skills that deepagents has found in its backend, and leaves for us to list."""
    return [skill["name"] for skill in state.get("skills_metadata") or ()] if _ours_lists(state) else []


def add_to_listing(menus: dict[int, str], first: int, state: Mapping[str, Any], names: Collection[str]) -> None:
    """List these skills of the backend with ours. If there are none of ours, they follow the message at `first`."""
    index = next((index for index, menu in menus.items() if has_listing([menu])), first)
    menu = menus.get(index, "")
    lines = "".join(
        "\n" + skill_line(skill["name"], skill["description"], note=f"read_file {skill['path']} to load it")
        for skill in state["skills_metadata"]
        if skill["name"] in names and f"\n- {skill['name']}\n" not in menu and f"\n- {skill['name']}: " not in menu
    )
    if has_listing([menu]):
        menus[index] = menu.replace("\n(", f"{lines}\n(", 1)  # before the line with its version
    elif lines:
        menus[index] = f"{wrap(MENU_HEADING + lines)}\n\n{menu}".strip()


def _ours_lists(state: Mapping[str, Any]) -> bool:
    return state.get("skill_listed") is not None


def _share(delegates: Any, ours: Any) -> Any:
    """A `SubAgentMiddleware` whose subagents have `ours`, but for those that are compiled or have one already."""
    shared = copy.copy(delegates)
    shared._subagents = []
    for spec in delegates._subagents:
        own = spec.get("middleware", [])
        keeps_own = "runnable" in spec or any(isinstance(layer, type(ours)) for layer in own)
        shared._subagents.append(spec if keeps_own else {**spec, "middleware": [*own, ours]})
    shared.private_state_keys = delegates.private_state_keys  # setting it compiles the subagents again
    return shared
