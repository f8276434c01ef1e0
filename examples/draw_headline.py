"""Draws docs/figures/headline.png from the tabular study's tables."""

from pathlib import Path

import pandas as pd

from pfnbench.report.figures import COLOURS, canvas

ROOT = Path(__file__).parents[1]

figure, panels = canvas(10, 3.4, 1, 2)
for kind, panel in zip(("classification", "regression"), panels, strict=True):
    table = pd.read_csv(ROOT / "results" / "tabular" / "tables" / f"kernel_{kind}_published.csv", index_col="method")
    table = table.head(7)[::-1]
    colours = [COLOURS[1] if method == "kernel" else COLOURS[0] for method in table.index]
    names = ["kernel PFN (ours)" if method == "kernel" else method for method in table.index]
    panel.hlines(names, table["95% low"], table["95% high"], colours, linewidth=2, alpha=0.5)
    panel.scatter(table.iloc[:, 0], names, color=colours)
    panel.set(title=kind, xlabel=f"{table.columns[0]}, with 95% interval")
figure.savefig(ROOT / "docs" / "figures" / "headline.png", dpi=100)
