"""How often each fact and each of check's warnings fires, and how long finding overlaps takes."""

from pathlib import Path

from benchmarks.data import skills_folder
from benchmarks.harness import SKILLSEARCH, argument_parser, run, work_folder
from skillsearch.loading.bundled import read_skill_folder
from skillsearch.loading.facts import LABELS, find_facts

WARNINGS = ("too thin to route on", "still the template's")


def show_facts(root: Path) -> None:
    skills = [{fact["kind"] for fact in find_facts(read_skill_folder(file))} for file in root.rglob("SKILL.md")]
    counts = {label: sum(label in kinds for kinds in skills) for label in LABELS}
    counts["none"] = skills.count(set())
    for label, count in counts.items():
        print(f"{label:22}{count:6,} of {len(skills):,} skills ({count / len(skills):.1%})")


def show_warnings(root: Path) -> None:
    lines = run(*SKILLSEARCH, "check", "--root", root, reports_findings=True).output.splitlines()
    print("check:", ", ".join(f"{sum(warning in line for line in lines)} {warning}" for warning in WARNINGS))


def show_overlaps(root: Path, embedder: str | None) -> None:
    flags = ["--root", root]
    if not embedder:
        flags.append("--keyword")
    run(*SKILLSEARCH, "index", *flags, reports_findings=True)
    check = run(*SKILLSEARCH, "check", "--overlaps", *flags, reports_findings=True)
    pairs = check.output.splitlines()
    copies = sum(pair.endswith("(copies)") for pair in pairs)
    seconds = check.milliseconds / 1000
    print(f"check --overlaps, once indexed: {seconds:.2f} s; {len(pairs):,} pairs, of which {copies} are copies")


def main() -> None:
    options = argument_parser(__doc__, "--work", "--keyword").parse_args()
    with work_folder(options.work) as work:
        root = skills_folder(options.data, work)
        show_facts(root)
        show_warnings(root)
        show_overlaps(root, options.embedder)


if __name__ == "__main__":
    main()
