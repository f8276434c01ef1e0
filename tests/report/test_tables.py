import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from pfnbench.report import figures
from pfnbench.report.document import Picture, Table

NAMES = ["a_b & 50% #1 $x$", "[α=2] <λ> ~^\\{|}", "*Ås²"]
FRAME = pd.DataFrame(
    {"AUC": [0.9, 0.85, np.nan], "AUC ±": [0.011, np.nan, np.nan], "MAE": [2e-3, 1e-5, -np.inf], "p": [1e-9, 0.5, 1]},
    pd.Index(NAMES, name="method"),
)
TABLE = Table("main", "Δ in 95% of R² & more.", FRAME, best={"AUC": "high", "MAE": 0})


def test_a_column_has_one_format_its_margin_and_its_best():
    assert [row[1:] for row in TABLE.cells] == [
        ["AUC", "MAE", "p"],
        ["0.900 ± 0.011", "2.00e-03", "< 0.001"],
        ["0.850", "1.00e-05", "0.500"],
        ["", "-inf", "1.000"],
    ]
    assert r"$\mathbf{0.900} \pm 0.011$ & $2.00{\times}10^{-3}$" in TABLE.latex()
    assert r"$0.850$ & $\mathbf{1.00{\times}10^{-5}}$" in TABLE.latex()
    assert r"\caption{$\Delta$ in 95\% of R$^2$ \& more.}" in TABLE.latex()
    assert "**0.900** ± 0.011" in TABLE.markdown()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles(packages, tmp_path):
    wide = Table("wide", "Wide.", pd.DataFrame(np.ones((2, 30))))
    preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(preamble + TABLE.latex() + wide.latex() + r"\end{document}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout
    assert ("Overfull" in result.stdout) == ("graphicx" not in packages)


def test_a_pdf_has_no_type_3_font():
    figure = figures.intervals(FRAME["AUC"], FRAME["AUC"] - 0.1, FRAME["AUC"] + 0.1, "$R²")
    pdf = Picture("scores", "", figure).render("pdf")
    assert (b"/Type3" in pdf, b"/FontFile2" in pdf) == (False, True)


def test_the_terminal_gives_each_of_many_competing_columns_a_line(capsys):
    frame = pd.DataFrame(
        {f"method {place}": [place, -place] for place in range(30)}, pd.Index(["x", "y"], name="level")
    )
    Table("wide", "", frame, best=dict.fromkeys(frame, "high"), best_by_row=True).print()
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["level", "x", "y"] in lines
    assert ["method", "29", "29.0", "-29.0"] in lines
