"""The list of skills that goes into a prompt."""

from collections.abc import Collection, Iterable

from skillsearch.routing.tokens import estimate_tokens
from skillsearch.skill import Skill

MAX_DESCRIPTION_CHARS = 1024  # the open standard's limit
HEADING = "## Available skills"
MORE = "\n({:,} more are not shown.)"


def write_menu(skills: Iterable[Skill], total: int, token_budget: int, tools: Collection[str]) -> tuple[str, int]:
    """As many of the `total` skills as fit, and how many that is. `tools` are those that the model may have."""
    lines = [HEADING]
    if tools:
        lines.append(f"If one fits the request, call {' or '.join(tools)} with its name, and follow it.")
    start = len(lines)
    left = token_budget - estimate_tokens("\n".join(lines) + MORE.format(total))
    for skill in skills:
        line = _line(skill)
        left -= estimate_tokens(f"\n{line}")
        if left < 0:
            break
        lines.append(line)
    shown = len(lines) - start
    return ("\n".join(lines) + (MORE.format(total - shown) if shown < total else "") if shown else ""), shown


def _line(skill: Skill) -> str:
    """One line, whatever the skill holds, so that it cannot pose as another part of the prompt."""
    description = skill.description
    if len(description) > MAX_DESCRIPTION_CHARS:
        description = f"{description[:MAX_DESCRIPTION_CHARS]}…"
    return " ".join(f"- {skill.name}: {description}{' (use_skill only)' * skill.fork}".split())
