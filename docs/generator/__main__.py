"""Compresses the scores in results/, and rewrites the pages and figures that follow from them."""

from docs.generator.pages import PAGES, filled
from docs.generator.results import FIGURES, RESULTS, ROOT
from pfnbench.harness.store import compress_scores

for scores in RESULTS.rglob("scores.csv"):
    compress_scores(scores.parent)
for page in PAGES:
    if (text := filled(page)) != page.read_text(encoding="utf-8"):
        page.write_text(text, encoding="utf-8")
        print(f"Updated {page.relative_to(ROOT)}")
for path, picture in FIGURES.items():
    path.write_bytes(picture.render("png"))
