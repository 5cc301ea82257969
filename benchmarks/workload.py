"""What `features` runs on: a project of so many skills, a git source of as many, and the inputs of its cases."""

import json
import random
import shutil
import time
from itertools import count, cycle, islice, repeat
from pathlib import Path

from benchmarks import data
from benchmarks.harness import run
from skillsearch import SkillCatalog, SkillsService, UsageLog

ROUNDS = 20
GUEST = "visiting-guide"  # the skill that only the source has


def guest_skill(edition: int) -> str:
    return f"---\nname: {GUEST}\ndescription: Plan a visit to a lighthouse.\n---\nEdition {edition}.\n"


class Workload:
    def __init__(self, data_folder: Path, size: int, work: Path):
        chance = random.Random(0)
        sets = data.read_queries(data.FIXTURES if data_folder == data.FIXTURES else data.OWN_DATA)
        short = data.sample(sets["short"], ROUNDS + 1, chance)
        prompts = data.sample(sets["prompts"], ROUNDS + 1, chance)
        self.short = [row["query"] for row in short]
        self.prompts = [row["query"] for row in prompts]
        self._numbers = count()

        skills = data.read_skills(data_folder)
        if size < len(skills):  # keep the skills that the prompts ask for, so that there are results to build
            skills = data.sample_skills(skills, {name for row in prompts for name in row["relevant"]}, size, chance)
        self.folder = work / f"project-{size}"
        self._root = self.folder / ".claude" / "skills"
        self._write_project(data.multiply(skills, size))
        self.service = SkillsService(cwd=self.folder)
        assert self.service.warmup(None).mode == "hybrid"
        visible = [skill for skill in self.service.visible.values() if not skill.fork]
        self.names = [skill.name for skill in chance.choices(visible, k=ROUNDS + 1)]

        folders = {skill.path.parent.name for skill in visible}
        labelled = [json.dumps(row) for row in prompts if folders.issuperset(row["relevant"])]
        self.eval_file = work / f"cases-{size}.jsonl"
        self.eval_file.write_text("\n".join(islice(cycle(labelled), ROUNDS)))

        self._source = work / f"source-{size}"
        if not self._source.exists():
            guest = {"dir": GUEST, "text": guest_skill(0)}
            data.write_skills([*data.multiply(skills, size), guest], self._source / "skills")
            data.commit(self._source)
        self.catalog = SkillCatalog(self.folder)
        self.catalog.add_source(self._source.as_uri())
        self.catalog.index_sources()

    def _write_project(self, skills):
        """An earlier run's project is kept, without what that run installed and exported."""
        for leftover in (self.folder / ".agents", self._root / GUEST):
            shutil.rmtree(leftover, ignore_errors=True)
        (self.folder / "skillsearch.lock").unlink(missing_ok=True)
        if not self._root.exists():
            data.write_skills(skills, self._root)
            run("git", "init", self.folder)
            time.sleep(data.SETTLE_S)

    def unseen(self, queries=None, paste=""):
        """Each query, or each prompt, with a number of its own, so that its vector is in no cache of recent queries."""
        return (f"{query} ({next(self._numbers)}){paste}" for query in queries or self.prompts)

    def histories(self):
        """The longest history that is read, as when another process resumes a conversation."""
        return ([query, *self.unseen(["and the next one"] * 11)] for query in self.unseen())

    def edits(self):
        """Changes one skill before each round."""
        file = self.service.skills[self.names[0]].path
        original = file.read_bytes()
        try:
            for number in count():
                file.write_bytes(original + f"\nEdit {number}.\n".encode())
                yield
        finally:
            file.write_bytes(original)

    def commits(self):
        """Commits a change to one of the source's skills before each round."""
        while True:
            (self._source / "skills" / GUEST / "SKILL.md").write_text(guest_skill(time.time_ns()))
            data.commit(self._source)
            yield

    def removals(self):
        """The name of a skill that is not installed, each round."""
        while True:
            if (self._root / GUEST).exists():
                self.catalog.remove(GUEST)
            yield GUEST

    def tool_calls(self) -> dict:
        """Each tool's arguments, round by round. `add_skill_source` is left out: it takes only an https host."""
        return {
            "skill_search": [{"query": query} for query in self.unseen()],
            "skill_get": [{"name": name} for name in self.names],
            "skill_list": repeat({}),
            "search_skills": [{"query": query} for query in self.prompts],
            "list_skill_sources": repeat({}),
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
