"""What a router adds to the decision to offer, how much of a skill loads, and the tokens of whole conversations.

Run `python -m benchmarks.routing --data DIR`. A conversation has eight turns, two of which bring a task, and goes
through the Anthropic SDK to a scripted model. That model loads the right skill if it is listed, and otherwise searches
once. It is set beside a system prompt that lists every skill, in which the model always finds the right one.
"""

import argparse
import json
import os
import random
import tempfile
from functools import cache
from itertools import takewhile
from operator import eq
from pathlib import Path
from statistics import mean, median

import anthropic
import httpx2
from llama_index.core.utils import get_tokenizer  # it ships cl100k_base, so nothing is downloaded

from benchmarks.data import FIXTURES, read_queries, read_skills, write_skills
from benchmarks.timing import milliseconds
from skillsearch import SkillRouter, SkillsService
from skillsearch.integrations.anthropic import install
from skillsearch.routing.prompt import estimate_tokens
from skillsearch.state.usage import UsageLog

SIZES = (50, 500)
MAX_QUERIES = 100
ROUNDS = 7
MAX_CONVERSATIONS = 20
SYSTEM = "You are a careful assistant."
ANSWER = "Here is what I found, and what I would do next. " * 15  # about 200 tokens
TURNS = ["hello", None, "yes, do that", "why did you choose that?", "thanks", None, "go ahead", "great, that is all"]


def sample(skills: list[dict], prompts: list[dict], size: int) -> tuple[list[dict], list[dict]]:
    """`size` skills, and prompts that they answer, so that most turns have a menu."""
    prompts = random.Random(0).sample(prompts, min(len(prompts), MAX_QUERIES))
    wanted = list(dict.fromkeys(name for prompt in prompts for name in prompt["relevant"]))[:size]
    chosen = sorted(random.Random(0).sample(skills, len(skills)), key=lambda skill: skill["dir"] not in wanted)[:size]
    return chosen, [prompt for prompt in prompts if set(prompt["relevant"]) & set(wanted)]


def mean_ms(call, queries: list[str]) -> float:
    """With the wait for the usage log: work that is put behind a turn still counts."""
    return (sum(milliseconds(call, query) for query in queries) + milliseconds(UsageLog().flush)) / len(queries)


def measure_time(router: SkillRouter, queries: list[str]) -> dict:
    calls = (router.service.offer, router.smart_route)
    rounds = [[mean_ms(call, queries) for call in calls] for _ in range(ROUNDS + 1)][1:]
    search, added = median(bare for bare, _ in rounds), median(routed - bare for bare, routed in rounds)
    return {"offer_ms": round(search, 3), "added_ms": round(added, 3), "added_percent": round(100 * added / search, 1)}


@cache
def count(text: str) -> int:
    return len(get_tokenizer()(text, disallowed_special=()))


def measure_loads(router: SkillRouter) -> dict:
    blocks = []
    for name in [name for name, skill in router.view.visible.items() if not skill.fork]:
        blocks.append(router.load_skill(name, routing_id=name))
    whole = [block.startswith("## Skill: ") and "[Truncated: cut at" not in block for block in blocks]
    return {
        "load_whole_percent": round(100 * mean(whole), 1),
        "median_bodies_in_a_turn": int(router.budgets.body_token_budget // median(map(estimate_tokens, blocks))),
    }


class Model:
    """The API, with a scripted model and a prompt cache."""

    def __init__(self) -> None:
        self.wanted: list[str] = []
        self.sent = self.uncached = self.shared = self.loads = 0
        self._last: list[str] = []

    def __call__(self, request: httpx2.Request) -> httpx2.Response:
        body = json.loads(request.content)
        texts = [[text_of(block) for block in blocks_of(message)] for message in body["messages"]]
        parts = [json.dumps(body["tools"]), body["system"], *(text for message in texts for text in message)]
        reused = len([*takewhile(bool, map(eq, self._last, parts))])
        self.sent += sum(map(count, parts))
        self.uncached += sum(map(count, parts[reused:]))
        self.shared, self._last = sum(map(count, parts[:2])), parts

        block = {"type": "text", "text": ANSWER}
        if listed := [name for name in self.wanted if any(f"\n- {name}: " in part for part in parts)]:
            block = {"type": "tool_use", "id": "call", "name": "load_skill", "input": {"name": listed[0]}}
            self.wanted, self.loads = [], self.loads + 1
        elif self.wanted and blocks_of(body["messages"][-1])[0]["type"] == "text":
            block = {"type": "tool_use", "id": "call", "name": "skill_search", "input": {"query": texts[-1][0]}}
        usage = {"input_tokens": 0, "output_tokens": 0}
        return httpx2.Response(200, json={"type": "message", "role": "assistant", "content": [block], "usage": usage})


def blocks_of(message: dict) -> list[dict]:
    return [{"type": "text", "text": content}] if isinstance(content := message["content"], str) else content


def text_of(block: dict) -> str:
    return block.get("text") or block.get("content") or json.dumps(block)


def converse(router: SkillRouter, tasks: list[dict], listing: str) -> Model:
    """One conversation: routed, or else with `listing` in its system prompt."""
    model, messages, tasks = Model(), [], list(tasks)
    http = httpx2.Client(transport=httpx2.MockTransport(model))
    plain = anthropic.Anthropic(api_key="unused", http_client=http, open_telemetry=False)
    client = install(plain, router)
    settings = (
        {"system": f"{SYSTEM}\n\n{listing}", "tools": [client.tools[0].to_dict()]} if listing else {"system": SYSTEM}
    )
    create = (plain if listing else client).messages.create
    for text in TURNS:
        task = {"query": text, "relevant": []} if text else tasks.pop()
        model.wanted = task["relevant"]
        messages.append({"role": "user", "content": task["query"]})
        while True:
            [block] = create(model="scripted", max_tokens=9, messages=messages, **settings).content
            messages.append({"role": "assistant", "content": [block]})
            if block.type == "text":
                break
            result = client.answer(block)
            if listing:  # it has no turns, so each load gets a budget of its own
                result["content"] = router.load_skill(block.input["name"], routing_id=os.urandom(8).hex())
            messages.append({"role": "user", "content": [result]})
    return model


def measure_tokens(router: SkillRouter, prompts: list[dict]) -> dict:
    """Means for one conversation. `uncached_warm` assumes that other users keep the tools and system prompt cached."""
    names = {
        skill.path.parent.name: name for name, skill in router.view.visible.items() if skill.path and not skill.fork
    }
    tasks = [prompt | {"relevant": [names[dir] for dir in prompt["relevant"] if dir in names]} for prompt in prompts]
    tasks = [task for task in tasks if task["relevant"]]
    pairs = list(zip(tasks[::2], tasks[1::2], strict=False))[:MAX_CONVERSATIONS]
    row = {}
    for way, listing in {"routed": "", "listing": router.get_menu(token_budget=10**9)}.items():
        models = [converse(router, pair, listing) for pair in pairs]
        row[way] = {
            "sent": round(mean(model.sent for model in models)),
            "uncached": round(mean(model.uncached for model in models)),
            "uncached_warm": round(mean(model.uncached - model.shared for model in models)),
            "right_skill_loaded_percent": round(100 * mean(model.loads for model in models) / 2),
        }
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FIXTURES)
    parser.add_argument("--work", type=Path, help="keep the skills and vectors here between runs")
    parser.add_argument("--keyword", action="store_true", help="search without the model")
    parser.add_argument("--no-timing", action="store_true", help="count tokens only")
    options = parser.parse_args()
    skills, prompts = read_skills(options.data), read_queries(options.data)["prompts"]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SKILLSEARCH_STATE_DIR"] = scratch
        work = options.work or Path(scratch)
        for size in [*(size for size in SIZES if size < len(skills)), len(skills)]:
            chosen, asked = sample(skills, prompts, size)
            root = write_skills(chosen, work / f"routing-{size}")
            with SkillsService(root, work / "cache", None if options.keyword else "default") as service:
                row = {"skills": size, "mode": service.warmup(None).mode, "queries": len(asked)}
                router = SkillRouter(service, "benchmark")
                if not options.no_timing:
                    row |= measure_time(router, [prompt["query"] for prompt in asked])
                print(json.dumps(row | measure_loads(router) | measure_tokens(router, asked)), flush=True)
        UsageLog().flush()


if __name__ == "__main__":
    main()
