"""What routing adds to a bare search, and the tokens of a routed turn beside a list of every skill.

Run `python -m benchmarks.routing --data DIR`.
"""

import argparse
import json
import os
import random
import tempfile
from pathlib import Path
from statistics import mean, median

from benchmarks.data import FIXTURES, read_queries, read_skills, write_skills
from benchmarks.timing import milliseconds
from skillsearch import SkillRouter, SkillsService
from skillsearch.integrations._base import Bridge
from skillsearch.routing.prompt import estimate_tokens
from skillsearch.state.usage import UsageLog

SIZES = (50, 500)
MAX_QUERIES = 100
ROUNDS = 7


def sample(skills: list[dict], prompts: list[dict], size: int) -> tuple[list[dict], list[str]]:
    """`size` skills, and prompts that they answer, so that most turns have a menu."""
    prompts = random.Random(0).sample(prompts, min(len(prompts), MAX_QUERIES))
    wanted = list(dict.fromkeys(name for prompt in prompts for name in prompt["relevant"]))[:size]
    chosen = sorted(random.Random(0).sample(skills, len(skills)), key=lambda skill: skill["dir"] not in wanted)[:size]
    return chosen, [prompt["query"] for prompt in prompts if set(prompt["relevant"]) & set(wanted)]


def mean_ms(call, queries: list[str]) -> float:
    """With the wait for the usage log: work that is put behind a turn still counts."""
    return (sum(milliseconds(call, query) for query in queries) + milliseconds(UsageLog().flush)) / len(queries)


def measure_time(router: SkillRouter, queries: list[str]) -> dict:
    calls = (router.service.skill_search, router.smart_route)
    rounds = [[mean_ms(call, queries) for call in calls] for _ in range(ROUNDS + 1)][1:]
    search, added = median(bare for bare, _ in rounds), median(routed - bare for bare, routed in rounds)
    return {"search_ms": round(search, 3), "added_ms": round(added, 3), "added_percent": round(100 * added / search, 1)}


def measure_tokens(router: SkillRouter, queries: list[str]) -> dict:
    from llama_index.core.utils import get_tokenizer  # it ships cl100k_base, so nothing is downloaded

    def count(text: str) -> int:
        return len(get_tokenizer()(text))

    tool = count(json.dumps(Bridge(router, True, False, {}).tools.to_anthropic()))
    menus, bodies = [], []
    for query in queries:
        route = router.smart_route(query)
        menus.append(route["prompt"])
        bodies.append(router.load_skill(route["skills"][0]["name"]) if route["skills"] else "")
    return {
        "turns_with_menu_percent": round(100 * mean(map(bool, menus))),
        "routed_tokens": round(tool + mean(map(count, menus))),
        "listing_tokens": tool + count(router.get_menu(token_budget=10**9)),
        "best_body_tokens": round(mean(map(count, bodies))),
        "estimate_over_count": round(sum(map(estimate_tokens, menus + bodies)) / sum(map(count, menus + bodies)), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FIXTURES)
    parser.add_argument("--work", type=Path, help="keep the skills and vectors here between runs")
    parser.add_argument("--keyword", action="store_true", help="search without the model")
    options = parser.parse_args()
    skills, prompts = read_skills(options.data), read_queries(options.data)["prompts"]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SKILLSEARCH_STATE_DIR"] = scratch
        work = options.work or Path(scratch)
        for size in [*(size for size in SIZES if size < len(skills)), len(skills)]:
            chosen, queries = sample(skills, prompts, size)
            root = write_skills(chosen, work / f"routing-{size}")
            with SkillsService(root, work / "cache", None if options.keyword else "default") as service:
                row = {"skills": size, "mode": service.warmup(None).mode, "queries": len(queries)}
                router = SkillRouter(service, "benchmark")
                print(json.dumps(row | measure_time(router, queries) | measure_tokens(router, queries)), flush=True)
        UsageLog().flush()


if __name__ == "__main__":
    main()
