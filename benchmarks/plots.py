"""The two plots."""

from pathlib import Path

from matplotlib.figure import Figure

OURS, PEERS = "#0b62a4", "#777777"


def plot_quality_against_latency(tables: dict, path: Path) -> None:
    figure = Figure((7, 4.2), layout="constrained")
    axes = figure.subplots()
    for engine, quality in tables["searches"].items():
        point = (tables["speed"][engine]["search, p50 prompts, ms"], quality["prompts, hit@1"])
        colour = OURS if engine.startswith("skillsearch") else PEERS
        axes.scatter(*point, color=colour)
        lift = -11 if engine.endswith("keyword") else 4
        axes.annotate(engine, point, xytext=(6, lift), textcoords="offset points", color=colour)
    axes.set(xscale="log", xlabel="median time of a search, ms", ylabel="hit@1 on prompts, %")
    axes.set_title("Quality against latency (up and left is better)")
    axes.margins(0.22, 0.15)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def plot_time_against_size(results: dict[int, dict], path: Path) -> None:
    figure = Figure((7, 4.2), layout="constrained")
    axes = figure.subplots()
    for name in next(iter(results.values())):
        if name.endswith(", ms"):
            axes.plot(list(results), [row[name] for row in results.values()], marker="o", label=name[:-4])
    axes.set(xscale="log", yscale="log", xlabel="skills", ylabel="ms", title="Time against catalog size")
    figure.legend(loc="outside right center", fontsize="small")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)
