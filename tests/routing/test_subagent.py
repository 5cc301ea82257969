import subprocess

import pytest

from skillsearch import SkillAgent, SkillRouter
from skillsearch.routing.session import session_view
from tests.routing.fixtures import REVIEW, logged, promote


class Runner:
    def __init__(self, work=lambda cwd: "done", profiles=("verification",)):
        self.work = work
        self.profiles = profiles
        self.runs = []

    def run(self, skill, arguments, profile, cwd):
        self.runs.append((skill.body, arguments, profile, cwd))
        return self.work(cwd)


@pytest.fixture
def audit(add_skill):
    add_skill("audit", "Audit the books.", "SECRET for $0.", "context: fork\nagent: Explore")


@pytest.mark.usefixtures("audit")
class TestForks:
    async def test_it_runs_in_a_child(self, service, project):
        runner = Runner()
        router = SkillRouter(service, runner=runner)
        routing_id = router.smart_route("audit the books")["routing_id"]
        result = await router.tools.call("use_skill", {"name": "audit", "arguments": "May"})
        assert runner.runs == [("SECRET for May.", "May", "Explore", project)]
        assert (result["final_output"], result["snapshot"]) == (
            "done",
            {"status": "completed", "last_assistant_message": "done"},
        )
        assert result["launch_run_id"] != (await router.use_skill("audit"))["launch_run_id"]
        assert (router.active_skills, logged("loaded")) == ([], [(routing_id, "audit")])

    async def test_it_is_refused_without_a_runner(self, service):
        assert "no runner" in (await SkillRouter(service).use_skill("audit"))["error"]

    async def test_a_child_s_failure_is_reported_without_its_text(self, service):
        def fail(cwd):
            raise ConnectionError("the provider rejected: SECRET")

        result = await SkillRouter(service, runner=Runner(fail)).use_skill("audit")
        assert (result["snapshot"]["status"], "ConnectionError" in result["error"]) == ("failed", True)
        assert "SECRET" not in str(result)

    async def test_children_cannot_nest_without_end_or_take_over_the_turn(self, service):
        async def fork_again(cwd):
            await router.asmart_route(REVIEW)
            return str(await router.use_skill("audit"))

        runner = Runner(fork_again)
        router = SkillRouter(service, runner=runner)
        routing_id = router.smart_route(REVIEW)["routing_id"]
        assert "nested" in (await router.use_skill("audit"))["final_output"]
        assert len(runner.runs) == 3
        router.load_skill("code-review")
        assert logged("loaded")[-1] == (routing_id, "code-review")


@pytest.fixture
def repository(project):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], [*identity, "commit", "-q", "--allow-empty", "-m", "Start"]):
        subprocess.run(["git", *command], cwd=project, check=True)


@pytest.mark.usefixtures("repository")
class TestLearnedSkills:
    async def test_one_shows_from_promotion_to_revocation_but_never_inline(self, service):
        router = SkillRouter(service)
        tools = SkillAgent(service).tools
        assert "reindex" not in router.get_menu()
        catalog = promote()
        said = [
            await tools.call("skill_search", {"query": "zebra"}),
            await tools.call("skill_get", {"name": "reindex"}),
        ]
        said += [router.smart_route("zebra index", inject=True), router.load_skill("reindex")]
        said += [await router.use_skill("reindex")]
        assert all("reindex" in str(item) and "SECRET" not in str(item) for item in said)
        assert router.get_skill_body("reindex") is None
        catalog.revoke("reindex")
        assert "reindex" not in router.get_menu()

    def test_a_session_s_shows_only_to_it(self, service):
        promote(session_id="mine")
        seen = ["reindex" in SkillRouter(service, session).get_menu() for session in ("mine", "other", None)]
        assert seen == [True, False, False]
        assert "reindex" in session_view(service, "mine").visible

    async def test_it_runs_under_verification_in_a_worktree_that_goes_if_unchanged(self, service, project):
        promote()
        runner = Runner(lambda cwd: (cwd / ".git").is_file())
        result = await SkillRouter(service, runner=runner).use_skill("reindex")
        [(body, _, profile, cwd)] = runner.runs
        assert (body, profile, result["final_output"], result["worktree"]) == (
            "SECRET steps.",
            "verification",
            True,
            None,
        )
        assert not cwd.exists()

    async def test_a_changed_worktree_is_kept(self, service, project):
        promote()
        runner = Runner(lambda cwd: (cwd / "made.txt").write_text("x"))
        result = await SkillRouter(service, runner=runner).use_skill("reindex")
        assert result["worktree"] == str(runner.runs[0][3])
        assert (runner.runs[0][3] / "made.txt").exists()
        assert not (project / "made.txt").exists()

    async def test_it_is_refused_without_the_profile(self, service):
        promote()
        runner = Runner(profiles=["default"])
        result = await SkillRouter(service, runner=runner).use_skill("reindex")
        assert ("'verification'" in result["error"], runner.runs) == (True, [])


async def test_a_learned_skill_is_refused_outside_git(service):
    promote()
    runner = Runner()
    result = await SkillRouter(service, runner=runner).use_skill("reindex")
    assert ("git repository" in result["error"], runner.runs) == (True, [])
