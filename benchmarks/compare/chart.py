"""Draw the training chart from the JSON saved by ``python -m benchmarks.compare training``."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

COLOURS = {"fastmlp": "#d55e00", "scikit-learn": "#b0b0b0", "PyTorch": "#56b4e9", "JAX": "#00588c"}
BAR_HEIGHT = 0.2


def draw(rows: list[dict[str, Any]]) -> Figure:
    """Return bars of each library's speed relative to scikit-learn, labelled with its time."""
    figure = Figure(figsize=(8, 1.2 + 0.62 * len(rows)), layout="constrained")
    ax = figure.subplots()
    for slot, (library, colour) in enumerate(COLOURS.items()):
        column = f"{library} (ms)"
        ran = {index: row for index, row in enumerate(rows) if column in row}
        if ran:
            positions = [index + (slot - 1.5) * BAR_HEIGHT for index in ran]
            speeds = [row["scikit-learn (ms)"] / row[column] for row in ran.values()]
            bars = ax.barh(positions, speeds, BAR_HEIGHT, color=colour, label=library)
            ax.bar_label(
                bars, [f"{row[column]:,.0f} ms" for row in ran.values()], padding=3, size=7
            )
    ax.set_yticks(range(len(rows)), [row["Workload"] for row in rows])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.margins(x=0.1)
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.set_xlabel("Speed of a whole fit relative to scikit-learn (longer is faster)")
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(COLOURS), frameon=False)
    return figure


def main() -> None:
    """Read the JSON and write the image."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare.chart", description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("image", type=Path, help="a .png or .svg file")
    arguments = parser.parse_args()
    tables = json.loads(arguments.json.read_text()).get("training")
    if not tables or "scikit-learn (ms)" not in tables[0]["rows"][0]:
        parser.error(f"{arguments.json} holds no training section with scikit-learn's times")
    draw(tables[0]["rows"]).savefig(arguments.image, dpi=130)


if __name__ == "__main__":
    main()
