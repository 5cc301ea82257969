"""The JSON of the HTTP API: the library's results with each skill's record added, and what requests hold."""

import os
from typing import Any, TypedDict

from pydantic import BaseModel, Field, create_model

from skillsearch import results
from skillsearch.catalog import results as catalog_results
from skillsearch.frontmatter.fields import canonical_fields
from skillsearch.servers.schemas import Error, model_of
from skillsearch.skill import Skill
from skillsearch.view import DEFAULT_TOP_K, PAGE_SIZE

MAX_LIMIT = 1000
PASSED_ON = ("agent", "model", "allowed-tools", "argument-hint", "user-invocable", "hooks", "paths", "compatibility")


class Runtime(BaseModel, extra="allow"):
    """How a host would run the skill. It also has the frontmatter's `agent`, `allowed_tools` and the like."""

    context: str = Field(description="`inline`, or `fork` for a child agent")
    requires_tools: list[str]


class SkillRecord(TypedDict):
    """What the API adds to the library's fields for a skill."""

    version: str | None
    scope: str
    digest: str
    runtime: Runtime
    metadata: Any
    folder: str | None


class Item(results.SkillItem, SkillRecord):
    """A skill. `path` is its SKILL.md, `digest` that file's SHA-256, and `metadata` the frontmatter's."""


class Hit(results.SearchHit, SkillRecord):
    """A skill as in `Item`, with a score from 0 to 1 and the passage that matched best."""


class SkillDetail(results.SkillFound, SkillRecord):
    """A skill as in `Item`, with its instructions or the text of `file` as `body`. `next_offset` is set after a cut."""


class Ranked(model_of(results.SearchResult)):  # type: ignore[misc]
    """The matches, best first."""

    results: list[model_of(Hit)]  # type: ignore[valid-type]


class Page(model_of(results.ListResult)):  # type: ignore[misc]
    """One page of skills. `count` is the number on all pages."""

    items: list[model_of(Item)]  # type: ignore[valid-type]


class Health(results.Status):
    """`embedded` is how many of the skills have a vector so far."""

    status: str


Learned = create_model(
    "LearnedSkill",  # its name in the OpenAPI document
    __base__=model_of(catalog_results.LearnedSkill),
    __doc__=catalog_results.LearnedSkill.__doc__,
    body=(str | None, Field(description="Null without the bearer token")),
)


class LearnedSkills(BaseModel):
    """The active learned skills."""

    count: int
    items: list[Learned]  # type: ignore[valid-type]


class Failure(Error):
    """A request that failed."""

    candidates: list[str] | None = Field(None, description="Near names, for a skill that was not found")


class SearchParams(BaseModel):
    """The query string of the routes that search or list."""

    query: str = Field("", description="With a query, skills are ranked; without, paged by name")
    top_k: int | None = Field(None, ge=1, le=MAX_LIMIT, description=f"Matches at most: `limit`, else {DEFAULT_TOP_K}")
    min_score: float | None = Field(None, ge=0, le=1, description="Replaces the default score floor")
    limit: int | None = Field(None, ge=1, le=MAX_LIMIT, description=f"The size of a page: {PAGE_SIZE} by default")
    cursor: str | None = Field(None, description="The `next_cursor` of the page before")


class NewLearning(BaseModel, extra="forbid"):  # a misspelt session_id would publish it to every session
    """A procedure to store. With `session_id`, only that session sees it."""

    text: str
    session_id: str | None = None


class Promotion(BaseModel, extra="forbid"):
    """The name and description of the new skill."""

    name: str
    description: str


def skill_record(skill: Skill) -> dict[str, Any]:
    """A `SkillRecord`, as a plain dict: a search would spend longer checking the models than searching."""
    fields = canonical_fields(skill.frontmatter)
    passed_on = {field.replace("-", "_"): fields[field] for field in PASSED_ON if field in fields}
    return {
        "version": skill.version,
        "scope": skill.scope,
        "digest": skill.digest,
        "runtime": {"context": "fork" if skill.fork else "inline", "requires_tools": skill.requires_tools, **passed_on},
        "metadata": fields.get("metadata", {}),
        "folder": skill.path and str(skill.path).rpartition(os.sep)[0],
    }
