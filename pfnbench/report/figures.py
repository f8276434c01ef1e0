"""The report's figures, drawn without pyplot's global state."""

from collections.abc import Iterable, Mapping
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from pfnbench.report.uncertainty import critical_difference

# Told apart with the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333", "#882255", "#999933", "#999999")
MARKERS = "osD^vP*X<>d"


class PlainLogLabels(LogFormatter):
    """0.2 and 0.3: on a short axis, labels with powers of ten run into each other."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def literal(text: Any) -> str:
    """Matplotlib would read dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    ordered = enumerate(sorted(set(names)))
    return {
        name: {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}
        for place, name in ordered
    }


def canvas(width: float, height: float, rows: int = 1, columns: int = 1, **shared: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, panels


def legend(figure: Figure) -> None:
    """One entry a label, across all panels."""
    handles = {str(line.get_label()): line for panel in figure.axes for line in panel.get_legend_handles_labels()[0]}
    figure.legend(handles.values(), handles, loc="outside right upper", frameon=False, fontsize=9)


def intervals(centre: pd.Series, low: pd.Series, high: pd.Series, label: str) -> Figure:
    figure, (panel,) = canvas(7, 1 + 0.28 * len(centre))
    places = -np.arange(len(centre))
    panel.hlines(places, low, high, COLOURS[0], linewidth=2, alpha=0.5)
    panel.plot(centre, places, "o", color=COLOURS[0])
    panel.set_yticks(places, [literal(name) for name in centre.index])
    panel.set(xlabel=literal(label), ylim=(places[-1] - 0.6, 0.6))
    return figure


def grid(count: int) -> tuple[Figure, list[Axes]]:
    """That many panels, with room for a legend."""
    columns = min(count, 2 if count == 4 else 3 if count < 10 else 4)
    rows = -(-count // columns)
    figure, drawn = canvas(2.4 + max(4.8, 2.9 * columns), 0.6 + 2.9 * rows, rows, columns)
    for spare in drawn[count:]:
        spare.set_visible(False)
    return figure, drawn[:count]


def curves(
    panels: Mapping[str, Mapping[str, pd.Series]], x_label: str, y_label: str, marked: bool = True, **axes: Any
) -> Figure:
    """A panel for each title, and in it a line for each name."""
    figure, drawn = grid(len(panels))
    style = styles(name for lines in panels.values() for name in lines)
    for panel, (title, lines) in zip(drawn, panels.items(), strict=True):
        for name, line in lines.items():
            panel.plot(line.index, line, label=" " + literal(name), markersize=5 * marked, linewidth=1.4, **style[name])
        panel.set(title=literal(title), xlabel=literal(x_label), ylabel=literal(y_label), **axes)
        if panel.get_xscale() == "log":
            panel.xaxis.set(major_formatter=PlainLogLabels(), minor_formatter=PlainLogLabels())
    legend(figure)
    return figure


def level_curves(panels: Mapping[tuple[str, str], pd.DataFrame], y_label: str) -> Figure:
    """A panel for each (title, axis title). Its frame has `mean`, `low` and `high` for each (name, level)."""
    figure, drawn = grid(len(panels))
    style = styles(name for frame in panels.values() for name, _ in frame.index)
    for panel, ((title, x_label), frame) in zip(drawn, panels.items(), strict=True):
        levels = frame.index.unique(1).sort_values()
        # Side by side, so that the intervals do not hide each other.
        shifts = dict(
            zip(style, (np.arange(len(style)) - (len(style) - 1) / 2) * min(0.05, 0.4 / len(style)), strict=True)
        )
        for name, line in frame.groupby(level=0):
            places = levels.get_indexer(line.index.get_level_values(1)) + shifts[name]
            panel.vlines(places, line["low"], line["high"], style[name]["color"], linewidth=1.2, alpha=0.5)
            panel.plot(places, line["mean"], label=" " + literal(name), markersize=5, linewidth=1.4, **style[name])
        panel.set_xticks(range(len(levels)), [f"{level:g}" if level else "clean" for level in levels])
        panel.set_title(fill(literal(title), 30), fontsize=11)
        panel.set(xlabel=fill(literal(x_label), 36), ylabel=literal(y_label))
    legend(figure)
    return figure


def head_to_head(first: pd.Series, second: pd.Series, label: str) -> Figure:
    figure, (panel,) = canvas(4.6, 4.4)
    panel.axline((0, 0), slope=1, color="#999999", linewidth=1)
    panel.scatter(second, first, color=COLOURS[0], alpha=0.75)
    wins = f"{(first > second).sum()} above, {(first < second).sum()} below, {(first == second).sum()} tied"
    limits = (min(first.min(), second.min()) - 0.04, 1.04)
    panel.set(
        xlabel=f"{literal(second.name)}, {literal(label)}",
        ylabel=f"{literal(first.name)}, {literal(label)}",
        title=wins,
        xlim=limits,
        ylim=limits,
    )
    return figure


def rank_diagram(ranks: pd.DataFrame) -> Figure:
    """Demšar's critical-difference diagram."""
    mean = ranks.mean().sort_values()
    count, gap = len(mean), critical_difference(*ranks.shape[::-1])
    reach = [int(np.searchsorted(mean, rank + gap, "right")) - 1 for rank in mean]
    cliques = [
        (first, last) for first, last in enumerate(reach) if last > first and (not first or last > reach[first - 1])
    ]
    half, top = (count + 1) // 2, 0.7 + 0.35 * len(cliques)
    figure, (panel,) = canvas(8, 1.1 + 0.27 * (half + top))
    for place, (name, rank) in enumerate(mean.items()):
        left = place < half
        depth, edge = top + (place if left else count - 1 - place), 1 if left else count
        panel.plot([rank, rank, edge], [0, depth, depth], color="#333333", linewidth=0.9, clip_on=False)
        panel.text(
            edge, depth, f"  {literal(name)}, {rank:.2f}  ", ha="right" if left else "left", va="center", fontsize=9
        )
    for place, (first, last) in enumerate(cliques):
        panel.plot(
            mean.iloc[[first, last]], [0.45 + 0.35 * place] * 2, color=COLOURS[1], linewidth=3, solid_capstyle="round"
        )
    panel.set(
        xlim=(1, count), ylim=(top + half - 0.5, 0), yticks=[], xlabel=f"mean rank (critical difference {gap:.2f})"
    )
    panel.xaxis.set(ticks_position="top", label_position="top")
    panel.spines[:].set_visible(False)
    panel.spines["top"].set_visible(True)
    panel.grid(False)
    return figure
