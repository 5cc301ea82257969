"""Skills, tools and hooks written in Python."""

from skillsearch.sdk.decorators import agent, hook, tool
from skillsearch.sdk.runtime import PythonSkill, PythonSkillDefinition, get_registry
from skillsearch.sdk.scaffold import scaffold_agent

__all__ = ["PythonSkill", "PythonSkillDefinition", "agent", "get_registry", "hook", "scaffold_agent", "tool"]
