import pandas as pd
import pytest
from support import TINY_RUN, houses, refusal, run

pytestmark = pytest.mark.usefixtures("here")


def wandb_records(folder):
    (file,) = folder.glob("wandb/offline-run-*/*.wandb")
    return file.read_bytes()


def test_sweep_evaluate_report(here):
    run(f"train {TINY_RUN.replace('logger=csv', '')} trainer.max_steps=2 -m model.attention=va,dva seed=0,1 out=sweep")
    run("evaluate suite=gp suite.datasets=3 methods=[sweep,exact_gp] logger=csv workers=1 out=ablation")
    run("report ablation --group-by backbone,attention")

    table, scores = pd.read_csv("ablation/tables/regression_grouped.csv"), pd.read_csv("ablation/scores.csv")
    assert table["seeds"].tolist() == [1, 2, 2]
    assert table.set_index("attention").loc["va", "KL"] == pytest.approx(
        scores[scores["method"].isin(["sweep/0", "sweep/1"])]["kl"].mean(), rel=1e-4
    )
    assert table["KL ±"].count() == 2
    for name in (
        "tables/regression_grouped.md",
        "tables/regression_grouped.tex",
        "figures/regression_grouped.png",
        "figures/regression_grouped.pdf",
    ):
        assert (here / "ablation" / name).stat().st_size
    assert all(b"validation/kl" in wandb_records(here / f"sweep/{job}") for job in range(4))
    assert b"tables/regression_grouped" in wandb_records(here / "ablation")
    assert "not a setting" in refusal("report ablation --group-by colour")
    assert sorted(path.name for path in here.iterdir()) == ["ablation", "sweep"]


def test_runs_merge_and_users_names_stay_text(here):
    x, y = houses()
    x.assign(y=y).to_csv("t.csv", index=False)
    names = ["<script>alert(1)</script>", "../x", "=1+1", "$\\bad{$"]
    pd.DataFrame({"name": names, "kind": "regression", "file": "t.csv", "target": "y"}).to_csv(
        "manifest.csv", index=False
    )
    for method in ("linear", "lightgbm"):
        run(f"evaluate suite=folder suite.path=. methods=[{method}] folds=1 logger=csv workers=1 out=runs/{method}")
    assert "--out" in refusal("report runs/linear runs/lightgbm")
    run("report runs/linear runs/lightgbm --out runs/both --logger csv")

    page = (here / "runs/both/report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert "http" not in page.replace("data:image", "").split("<img")[0]
    merged = pd.read_csv("runs/both/scores.csv")
    assert (len(merged), (merged["dataset"] == "'=1+1").sum()) == (8, 2)
    assert r"\$\textbackslash{}bad\{\$" in (here / "runs/both/tables/regression_by_table.tex").read_text()
    assert not list(here.glob("**/x*"))
