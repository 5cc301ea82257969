"""What a model may not have stays out of every method and tool, however it asks."""

import pytest

from skillsearch import SkillRouter
from skillsearch.integrations._base import Bridge
from skillsearch.sdk import agent
from skillsearch.tools.registry import ToolRegistry

SECRET = "xylophone"
QUERY = "rotate the vault keys"


@pytest.mark.parametrize(
    ("frontmatter", "rules", "is_named"),
    [
        ("disable-model-invocation: true", {"allow": "*"}, False),
        ("tags: [a\ndisable_model_invocation: Yes", {}, False),
        ("", {"deny": "vault-*"}, False),
        ("", {"allow": ["outer", "reader"]}, False),
        ("metadata:\n  requires-tools: ssh", {"capabilities": "skill_*"}, False),
        ("context: fork", {}, True),
    ],
)
async def test_no_way_in_gives_the_text(service, add_skill, frontmatter, rules, is_named):
    add_skill("outer", "Keys.")
    path = add_skill("outer/skills/vault-keys", "Rotate the vault keys.", f"Rotate keys by {SECRET}.", frontmatter)
    (path.parent / "notes.md").write_text(SECRET)

    @agent("reader", "Reads skills.", tools="skill_search, skill_get, skill_list")
    class Reader:
        async def on_message(self, message):
            found = [
                await self.call_tool("skill_search", query=f"{QUERY} {SECRET}"),
                await self.call_tool("skill_list"),
            ]
            return str([found[0]["results"], found[1]["items"], await self.call_tool("skill_get", name=message)])

    router = SkillRouter(service, min_score=0, **rules)
    tools = ToolRegistry([*router.tools, *Bridge(router, True, False, {}).tools])
    unasked = [
        router.get_menu(),
        router.smart_route(QUERY, inject=True),
        router.load_skill("vault-kees"),
        await tools.call("list_skills"),
        await tools.call("skill_search", {"query": QUERY}),
        await tools.call("list_skills", {"query": QUERY}),
        await router.use_skill("reader", "vault-kees"),
        router.active_skills,
    ]
    asked = [router.get_skill_body("vault-keys"), await router.use_skill("reader", "vault-keys")]
    for name, file in [("vault-keys", None), ("vault-keys", "notes.md"), ("outer", "skills/vault-keys/notes.md")]:
        asked += [await tools.call(tool, {"name": name, "file": file}) for tool in ("load_skill", "use_skill")]
    assert service.skills["vault-keys"].body.endswith(f"{SECRET}.")
    assert SECRET not in str([unasked, asked])
    assert ("vault-keys" in str(unasked)) == is_named
