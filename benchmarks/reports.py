"""Writes figures down: as a line of JSON, a table, a file or a plot."""

import json
from itertools import accumulate
from pathlib import Path
from statistics import mean

OUR_COLOUR = "#0b62a4"
PEER_COLOUR = "#777777"


def percentages(outcomes: dict[str, list[bool]]) -> dict[str, float]:
    return {name: 100 * mean(values) for name, values in outcomes.items() if values}


def print_figures(part: str, figures: dict) -> None:
    rounded = {name: round(value, 2) if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps({part: rounded}), flush=True)


def print_table(columns: dict[str, dict]) -> None:
    """Markdown, with a column for each outer key and a row for each inner one."""
    print_row("", *columns)
    print_row("---", *("---" for _ in columns))
    for name in dict.fromkeys(name for column in columns.values() for name in column):
        print_row(name, *(_cell(column.get(name)) for column in columns.values()))
    print()


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |")


def save(results: dict, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(results, indent=2) + "\n")


def plot_quality_against_latency(tables: dict, file: Path) -> None:
    axes = _new_axes("Quality against latency (up and left is better)")
    for engine, quality in tables["searches"].items():
        point = (tables["speed"][engine]["search, p50 prompts, ms"], quality["prompts, hit@1"])
        colour = OUR_COLOUR if engine.startswith("skillsearch") else PEER_COLOUR
        lift = -11 if engine.endswith("keyword") else 4
        axes.scatter(*point, color=colour)
        axes.annotate(engine, point, xytext=(6, lift), textcoords="offset points", color=colour)
    axes.set(xscale="log", xlabel="median time of a search, ms", ylabel="hit@1 on prompts, %")
    axes.margins(0.22, 0.15)
    axes.figure.savefig(file, dpi=110)


def plot_needs_against_wrong_turns(ours: dict[str, dict], sweeps: dict[str, list[dict]], file: Path) -> None:
    axes = _new_axes("Hints in real sessions (up and left is better)")
    for (name, points), style in zip(sweeps.items(), ("-", "--"), strict=True):
        wrong, met = zip(*sorted((point["wrong turns"], point["needs met"]) for point in points), strict=True)
        axes.plot(wrong, list(accumulate(met, max)), style, color=PEER_COLOUR, label=f"{name}, at its best threshold")
    for name, figures in ours.items():
        point = (figures["wrong turns"], figures["needs met"])
        axes.scatter(*point, color=OUR_COLOUR)
        axes.annotate(name, point, xytext=(7, -3), textcoords="offset points", color=OUR_COLOUR)
    axes.set(xlim=(0, 50), ylim=(0, 80), xlabel="turns with a wrong hint, %", ylabel="needs that got a hint, %")
    axes.legend(loc="lower right")
    file.parent.mkdir(parents=True, exist_ok=True)
    axes.figure.savefig(file, dpi=110)


def plot_time_against_size(results: dict[int, dict], file: Path) -> None:
    axes = _new_axes("Time against catalog size")
    for name in next(iter(results.values())):
        if name.endswith(", ms"):
            times = [figures[name] for figures in results.values()]
            axes.plot(list(results), times, marker="o", label=name.removesuffix(", ms"))
    axes.set(xscale="log", yscale="log", xlabel="skills", ylabel="ms")
    axes.figure.legend(loc="outside right center", fontsize="small")
    axes.figure.savefig(file, dpi=110)


def _new_axes(title: str):
    from matplotlib.figure import Figure  # here, so that the measured processes do not hold it

    axes = Figure((7, 4.2), layout="constrained").subplots()
    axes.set_title(title)
    axes.grid(alpha=0.3)
    return axes


def _cell(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
