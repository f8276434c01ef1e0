"""Draws docs/figures/headline.png from the scores of a TabArena evaluation: draw_headline.py [FOLDER]."""

import sys
from pathlib import Path

from pfnbench.harness.store import read_scores
from pfnbench.report.document import Picture
from pfnbench.report.entries import with_entries
from pfnbench.report.statistics import View
from pfnbench.report.tabarena import beside_tabarena

ROOT = Path(__file__).parents[1]

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "results" / "tabarena"
items = beside_tabarena(with_entries(read_scores([folder])), View())
(picture,) = (item for item in items if isinstance(item, Picture))
(ROOT / "docs" / "figures" / "headline.png").write_bytes(picture.render("png"))
