"""The JSON of the HTTP API: its models, for the OpenAPI document, and a skill's record."""

import os
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from skillsearch.frontmatter.fields import canonical_fields
from skillsearch.results import Mode
from skillsearch.skill import Skill

PASSED_ON = ("agent", "model", "allowed-tools", "argument-hint", "user-invocable", "hooks", "paths", "compatibility")


class Runtime(BaseModel):
    """How a host would run the skill. It also has the frontmatter's `agent`, `allowed_tools` and the like."""

    model_config = ConfigDict(extra="allow")
    context: str = Field(examples=["inline", "fork"])
    requires_tools: list[str]


class SkillRecord(BaseModel):
    name: str
    description: str
    keywords: list[str]
    version: str | None
    scope: str
    digest: str = Field(description="SHA-256 of SKILL.md, in hex")
    runtime: Runtime
    metadata: Any = Field(description="The frontmatter's `metadata`")
    path: str | None = Field(description="The resolved path of SKILL.md")
    folder: str | None


class Hit(SkillRecord):
    score: float
    snippet: str


class Ranked(BaseModel):
    query: str
    mode: Mode
    count: int
    results: list[Hit]


class Page(BaseModel):
    count: int = Field(description="On all pages")
    items: list[SkillRecord]
    next_cursor: str | None


class SkillDetail(SkillRecord):
    body: str = Field(description="The instructions, or the text of `file`")
    files: list[str]
    file: str | None = None
    next_offset: int | None = None


class Health(BaseModel):
    status: str
    mode: Mode
    skills: int
    embedded: int = Field(description="How many of the skills have a vector so far")


class NewLearning(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt session_id would publish it to every session
    text: str
    session_id: str | None = None


class Learning(BaseModel):
    id: str
    text: str
    session_id: str | None
    created_at: str


class Promotion(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str
    description: str


class LearnedSkill(BaseModel):
    name: str
    description: str
    body: str | None = Field(description="Null without the bearer token")
    learning_id: str
    session_id: str | None
    promoted_at: str
    status: str


class LearnedSkills(BaseModel):
    count: int
    items: list[LearnedSkill]


class Error(BaseModel):
    error: str
    candidates: list[str] | None = Field(None, description="Near names, for a skill that was not found")


def skill_record(skill: Skill) -> dict[str, Any]:
    """A `SkillRecord`, as a plain dict: a search would spend longer checking the models than searching."""
    fields = canonical_fields(skill.frontmatter)
    passed_on = {field.replace("-", "_"): fields[field] for field in PASSED_ON if field in fields}
    return {
        "name": skill.name,
        "description": skill.description,
        "keywords": skill.keywords,
        "version": skill.version,
        "scope": skill.scope,
        "digest": skill.digest,
        "runtime": {"context": "fork" if skill.fork else "inline", "requires_tools": skill.requires_tools, **passed_on},
        "metadata": fields.get("metadata", {}),
        "path": skill.path and str(skill.path),
        "folder": skill.path and str(skill.path).rpartition(os.sep)[0],
    }
