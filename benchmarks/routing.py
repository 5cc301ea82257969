"""The tokens of whole conversations, and how many skills load whole.

A conversation has eight turns, two of which bring a task, and goes through the Anthropic SDK to a scripted model. That
model loads the right skill if its name is listed, and otherwise searches once. The default is set beside hints alone,
and beside a system prompt that describes every skill, in which the model always finds the right one.
"""

import json
import re
from functools import cache, partial
from itertools import takewhile
from operator import eq
from statistics import mean

from llama_index.core.utils import get_tokenizer  # it ships cl100k_base, so nothing is downloaded

from benchmarks.data import read_skills, skills_with_prompts, write_skills
from benchmarks.harness import argument_parser, loaded_service, work_folder
from benchmarks.scripted import anthropic_client, new_id
from skillsearch import SkillRouter, UsageLog
from skillsearch.integrations.anthropic import install

SIZES = (50, 500)
MAX_CONVERSATIONS = 20
SYSTEM = "You are a careful assistant."
ANSWER = "Here is what I found, and what I would do next. " * 15  # about 200 tokens
TASK = None
TURNS = ["hello", TASK, "yes, do that", "why did you choose that?", "thanks", TASK, "go ahead", "great, that is all"]


def loadable(router: SkillRouter) -> list:
    return [skill for skill in router.view.visible.values() if not skill.fork]


def loads_whole(router: SkillRouter, name: str) -> bool:
    block = router.load_skill(name, routing_id=name)
    return block.startswith("## Skill: ") and "[Truncated: cut at" not in block


@cache
def count_tokens(text: str) -> int:
    return len(get_tokenizer()(text, disallowed_special=()))


class CountingModel:
    """A scripted model behind a prompt cache. It counts the tokens that it is sent."""

    def __init__(self) -> None:
        self.wanted: list[str] = []  # the skills that fit this turn, until one is loaded
        self.loads = 0
        self.sent = 0
        self.uncached = 0
        self.shared = 0  # of the tools and the system prompt
        self._last_parts: list[str] = []

    def respond(self, body: dict) -> list[dict]:
        texts = [text_of(block) for message in body["messages"] for block in blocks_of(message)]
        parts = [json.dumps(body["tools"]), body["system"], *texts]
        reused = len(list(takewhile(bool, map(eq, self._last_parts, parts))))
        self._last_parts = parts
        self.sent += sum(map(count_tokens, parts))
        self.uncached += sum(map(count_tokens, parts[reused:]))
        self.shared = sum(map(count_tokens, parts[:2]))

        listed = [
            name for name in self.wanted if any(re.search(rf"\n- {re.escape(name)}[:\n]", part) for part in parts)
        ]
        if listed:
            self.wanted = []
            self.loads += 1
            return [{"type": "tool_use", "id": "call", "name": "load_skill", "input": {"name": listed[0]}}]
        latest = blocks_of(body["messages"][-1])[0]
        if self.wanted and latest["type"] == "text":
            return [{"type": "tool_use", "id": "call", "name": "skill_search", "input": {"query": text_of(latest)}}]
        return [{"type": "text", "text": ANSWER}]


def blocks_of(message: dict) -> list[dict]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(block: dict) -> str:
    return block.get("text") or block.get("content") or json.dumps(block)


def converse(router: SkillRouter, tasks: list[dict], listing: str) -> CountingModel:
    """One conversation: routed, or else with `listing` in its system prompt."""
    model = CountingModel()
    plain = anthropic_client(model.respond)
    routed = install(plain, router)
    if listing:
        create = partial(plain.messages.create, system=f"{SYSTEM}\n\n{listing}", tools=[routed.tools[0].to_dict()])
    else:
        create = partial(routed.messages.create, system=SYSTEM)
    messages = []
    remaining = reversed(tasks)
    for text in TURNS:
        turn = next(remaining) if text is TASK else {"query": text, "relevant": []}
        model.wanted = turn["relevant"]
        messages.append({"role": "user", "content": turn["query"]})
        while True:
            [block] = create(model="scripted", max_tokens=9, messages=messages).content
            messages.append({"role": "assistant", "content": [block]})
            if block.type == "text":
                break
            result = routed.answer(block)
            if listing:  # it has no turns, so each load gets a budget of its own
                result["content"] = router.load_skill(block.input["name"], routing_id=new_id())
            messages.append({"role": "user", "content": [result]})
    return model


def measure_tokens(router: SkillRouter, prompts: list[dict]) -> dict:
    """Means for one conversation. `uncached_warm` assumes that other users keep the tools and system prompt cached."""
    names = {skill.path.parent.name: skill.name for skill in loadable(router) if skill.path}
    tasks = []
    for prompt in prompts:
        relevant = [names[folder] for folder in prompt["relevant"] if folder in names]
        if relevant:
            tasks.append({"query": prompt["query"], "relevant": relevant})
    pairs = list(zip(tasks[::2], tasks[1::2], strict=False))[:MAX_CONVERSATIONS]
    figures = {}
    ways = {
        "default": (router, ""),
        "hints_alone": (SkillRouter(router.service, listing_token_budget=0), ""),
        "all_described": (router, router.get_menu(token_budget=10**9)),
    }
    for way, (own_router, listing) in ways.items():
        models = [converse(own_router, pair, listing) for pair in pairs]
        figures[way] = {
            "sent": round(mean(model.sent for model in models)),
            "uncached": round(mean(model.uncached for model in models)),
            "uncached_warm": round(mean(model.uncached - model.shared for model in models)),
            "right_skill_loaded_percent": round(100 * mean(model.loads for model in models) / 2),
        }
    return figures


def main() -> None:
    options = argument_parser(__doc__, "--work", "--keyword").parse_args()
    total = len(read_skills(options.data))
    with work_folder(options.work) as work:
        for size in [*(size for size in SIZES if size < total), total]:
            skills, prompts = skills_with_prompts(options.data, size)
            with loaded_service(write_skills(skills, work / f"routing-{size}"), options.embedder) as service:
                row = {"skills": size, "mode": service.warmup(None).mode, "queries": len(prompts)}
                router = SkillRouter(service, "benchmark")
                whole = [loads_whole(router, skill.name) for skill in loadable(router)]
                row["load_whole_percent"] = round(100 * mean(whole), 1)
                print(json.dumps(row | measure_tokens(router, prompts)), flush=True)
        UsageLog().flush()


if __name__ == "__main__":
    main()
