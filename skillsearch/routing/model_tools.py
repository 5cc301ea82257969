"""The tools through which a model reaches a router."""

from functools import partial
from typing import TYPE_CHECKING

from skillsearch.tools.registry import READ_ONLY, ToolSpec, object_schema
from skillsearch.tools.skill_tools import CURSOR, FILE, OFFSET, SKILL_NAME

if TYPE_CHECKING:
    from skillsearch.routing.router import SkillRouter

FAMILY = {"family": "router"}


def list_skills_tool(router: "SkillRouter") -> ToolSpec:
    query = {"type": ["string", "null"], "description": "The task, in plain words."}
    return ToolSpec(
        "list_skills",
        "Find the skills (written procedures) that fit a query. Without one, list them all, a page at a time.",
        object_schema({}, {"query": query, "cursor": CURSOR}),
        router.list_skills,
        {**FAMILY, **READ_ONLY},
    )


def use_skill_tool(router: "SkillRouter", routing_id: str | None = None) -> ToolSpec:
    arguments = {"type": ["string", "null"], "description": "What the skill is to work on."}
    return ToolSpec(
        "use_skill",
        "Use a skill. You get either its instructions, to follow, or the output of an agent that ran it for you.",
        object_schema({"name": SKILL_NAME}, {"arguments": arguments, "file": FILE, "offset": OFFSET}),
        partial(router.use_skill, routing_id=routing_id),
        FAMILY,
    )


def load_skill_tool(router: "SkillRouter", routing_id: str | None = None) -> ToolSpec:
    return ToolSpec(
        "load_skill",
        "Read the instructions of one of the available skills. Each turn may load only a few.",
        object_schema({"name": SKILL_NAME}, {"file": FILE, "offset": OFFSET}),
        partial(router.load_skill, routing_id=routing_id),
        {**FAMILY, **READ_ONLY},
    )
