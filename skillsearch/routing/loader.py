"""Hands a session's skills to its turns, within their budgets, and reports what was offered and loaded."""

import os
from collections.abc import Sequence
from pathlib import Path

from skillsearch.errors import NotFoundError
from skillsearch.routing.prompt import estimate_tokens, write_block
from skillsearch.routing.session import Session
from skillsearch.routing.subagent import is_forked
from skillsearch.routing.turns import Budgets, RefusedError, Turn
from skillsearch.skill import Skill
from skillsearch.state.usage import UsageLog
from skillsearch.tools.events import emit


def switched_off(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("0", "false", "no", "off")


class Loader:
    def __init__(self, session: Session, budgets: Budgets, project: Path, usage_log: bool, log_queries: bool) -> None:
        self._session, self._budgets, self._log_queries = session, budgets, log_queries
        self.usage = UsageLog(project) if usage_log and not switched_off("SKILLSEARCH_USAGE_LOG") else None

    def find(self, name: str) -> Skill:
        """A skill that the session may not see is reported exactly as one that does not exist."""
        if skill := self._session.view.find(name):
            return skill
        near = self._session.view.near_names(name)
        raise NotFoundError("there is no such skill" + (f". Did you mean: {', '.join(near)}" if near else ""))

    def load(
        self,
        turn: Turn,
        name: str,
        tool: str | None,
        arguments: str | None = None,
        file: str | None = None,
        offset: int = 0,
    ) -> str:
        with turn.loading(name, (file, offset)):
            skill = self.find(name)
            if is_forked(skill):
                raise RefusedError("it runs only in a child agent (a fork), through use_skill")
            block = write_block(skill, arguments, file, offset, self._budgets, tool)
        if turn.charge(name, (file, offset), estimate_tokens(block)):
            self.report_loaded(turn, name)
        return block

    def report_routed(self, turn: Turn, query: str, names: Sequence[str]) -> None:
        who = {"session_id": self._session.id, "agent_name": self._session.agent_name}
        if self.usage:
            self.usage.record(turn.id, "routed", "", **who, **({"query": query} if self._log_queries else {}))
            for name in names:
                self.usage.record(turn.id, "offered", name)
        emit("routed", routing_id=turn.id, query=query, skills=list(names), **who)

    def report_loaded(self, turn: Turn, name: str) -> None:
        if self.usage:
            self.usage.record(turn.id, "loaded", name)
        emit("loaded", routing_id=turn.id, name=name, session_id=self._session.id, agent_name=self._session.agent_name)
