"""Skills, tools and hooks written in Python."""

from skillsearch.routing.definitions import AgentDefinition, get_registry
from skillsearch.routing.python_skills import PythonSkill
from skillsearch.sdk.decorators import agent, hook, tool
from skillsearch.sdk.scaffold import scaffold_agent

__all__ = ["AgentDefinition", "PythonSkill", "agent", "get_registry", "hook", "scaffold_agent", "tool"]
