"""A page's generated parts lie between `<!-- generated: CALL -->` and `<!-- end -->`.

CALL is a Python expression over the functions in `FUNCTIONS`. It gives text, or a `Figure` to show.
"""

import os
import re
from pathlib import Path

from docs.generator import reference, results, summaries
from docs.generator.results import ROOT, Figure

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FUNCTIONS = {name: getattr(module, name) for module in (reference, results, summaries) for name in module.__all__}
# An example between backticks is not a generated part.
GENERATED = re.compile(r"(?<!`)(<!-- generated: (.*?) -->).*?<!-- end -->", re.DOTALL)


def filled(page: Path) -> str:
    """The page's text, with every generated part made afresh."""

    def fill(match: re.Match) -> str:
        try:
            content = eval(match[2], dict(FUNCTIONS))
        except Exception as error:
            error.add_note(f"In {page.name}, at {match[1]}")
            raise
        if isinstance(content, Figure):
            content = f"![{content.description}]({Path(os.path.relpath(content.path, page.parent)).as_posix()})"
        opens_a_line = match.start() == 0 or match.string[match.start() - 1] == "\n"
        gap = "\n\n" if opens_a_line else ""
        return f"{match[1]}{gap}{str(content).strip()}{gap}<!-- end -->"

    return GENERATED.sub(fill, page.read_text(encoding="utf-8"))
