"""A project of so many skills, a git source of as many, and the inputs that the cases take."""

import json
import random
import shutil
import subprocess
import time
from itertools import count, cycle
from pathlib import Path

from benchmarks.data import FIXTURES, read_queries, read_skills, write_skills
from benchmarks.scale import SETTLE_S, multiply
from benchmarks.sources import commit
from skillsearch import SkillCatalog, SkillsService
from skillsearch.state.usage import UsageLog

ROUNDS = 20
GUEST = "visiting-guide"


def guest_skill(edition: int) -> str:
    return f"---\nname: {GUEST}\ndescription: Plan a visit to a lighthouse.\n---\nEdition {edition}.\n"


class Project:
    def __init__(self, data: Path, size: int, work: Path):
        skills, chance = read_skills(data), random.Random(0)
        sets = read_queries(FIXTURES if data == FIXTURES else Path(__file__).parent.parent)
        rows = {name: chance.sample(sets[name], min(len(sets[name]), ROUNDS + 1)) for name in ("short", "prompts")}
        self.short, self.prompts = ([row["query"] for row in chosen] for chosen in rows.values())
        self._numbers = count()
        wanted = {name for row in rows["prompts"] for name in row["relevant"]}
        if size < len(skills):  # keep the skills that the prompts ask for, so that there are results to build
            skills = sorted(chance.sample(skills, len(skills)), key=lambda skill: skill["dir"] not in wanted)[:size]
        self.folder, self.source = work / f"project-{size}", work / f"source-{size}"
        self.flags = ["--scope=project"]
        root = self.folder / ".claude" / "skills"
        for leftover in (self.folder / ".agents", root / GUEST):
            shutil.rmtree(leftover, ignore_errors=True)
        (self.folder / "skillsearch.lock").unlink(missing_ok=True)
        if not root.exists():
            write_skills(multiply(skills, size), root)
            subprocess.run(["git", "init", "-q", self.folder], check=True)
            time.sleep(SETTLE_S)
        self.service = SkillsService(cwd=self.folder)
        assert self.service.warmup(None).mode == "hybrid"
        visible = [skill for skill in self.service.visible.values() if not skill.fork]
        self.names = [skill.name for skill in chance.choices(visible, k=ROUNDS + 1)]
        folders = {skill.path.parent.name for skill in visible}
        labelled = [json.dumps(row) for row in rows["prompts"] if set(row["relevant"]) <= folders]
        self.cases = work / f"cases-{size}.jsonl"
        self.cases.write_text("\n".join(line for line, _ in zip(cycle(labelled), range(ROUNDS))))
        self.catalog = SkillCatalog(self.folder)
        if not self.source.exists():
            write_skills([*multiply(skills, size), {"dir": GUEST, "text": guest_skill(0)}], self.source / "skills")
            commit(self.source)
        self.catalog.add_source(self.source.as_uri())
        self.catalog.index_sources()

    def unseen(self, queries, paste=""):
        """Each query with a number of its own, so that no case finds its vector in the cache of recent queries."""
        return (f"{query} ({next(self._numbers)}){paste}" for query in queries)

    def edits(self):
        """Changes one skill before each round."""
        file = self.service.skills[self.names[0]].path
        original = file.read_bytes()
        try:
            for number in count():
                yield file.write_bytes(original + f"\nEdit {number}.\n".encode())
        finally:
            file.write_bytes(original)

    def commits(self):
        """Commits a change to one of the source's skills before each round."""
        while True:
            (self.source / "skills" / GUEST / "SKILL.md").write_text(guest_skill(time.time_ns()))
            yield commit(self.source)

    def removals(self):
        """The name of a skill that is not installed, each round."""
        while True:
            if (self.folder / ".claude" / "skills" / GUEST).exists():
                self.catalog.remove(GUEST)
            yield GUEST

    def tool_calls(self) -> dict:
        """Each tool's arguments, round by round. `add_skill_source` is left out: it takes only an https host."""
        return {
            "skill_search": [{"query": query} for query in self.unseen(self.prompts)],
            "skill_get": [{"name": name} for name in self.names],
            "skill_list": cycle([{}]),
            "search_skills": [{"query": query} for query in self.prompts],
            "list_skill_sources": cycle([{}]),
            "calculator": ({"expression": f"sqrt({number}) * (17 + 4) ^ 2"} for number in count()),
            "unit_convert": ({"value": number, "from_unit": "km", "to_unit": "mile"} for number in count()),
            "get_current_time": cycle([{"timezone": "Europe/Lisbon"}, {"timezone": "UTC+8"}]),
            "analyze_text": [{"text": query} for query in self.prompts],
            "install_skill": ({"name": name} for name in self.removals()),
        }

    def close(self) -> None:
        UsageLog().flush()
        self.catalog.close()
        self.service.close()
