import errno
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.datasets import load_diabetes
from support import COMMAND, TINY_RUN, Faulty, house_task, houses, refusal, run, settings_of, wait_until

from pfnbench.baselines.boosters import LightGBM
from pfnbench.harness import store
from pfnbench.harness.evaluate import Evaluation, score
from pfnbench.harness.executors import run_locally, run_on_cluster
from pfnbench.harness.methods import TrainedModel
from pfnbench.harness.plan import Entry, Job
from pfnbench.harness.store import CELL_KEY, read_scores

pytestmark = pytest.mark.usefixtures("here")
QUICK = "suite.only=[iris,diabetes] methods=[linear,mean] logger=csv workers=1"


def job(method, budgets=(0,), timeout_s=60, candidates=0):
    return Job(house_task(), 0, Entry("m", method), {}, budgets, candidates, timeout_s=timeout_s)


def scores(out, settings):
    score(Evaluation.plan(settings_of(f"evaluate {settings} 'out={out}'")))
    return read_scores([out])


def results(frame):
    return frame.set_index(CELL_KEY)[["status", "roc_auc", "rmse", "params"]].sort_index()


def test_each_fault_costs_one_cell():
    faults = [
        job(Faulty("raise")),
        job(Faulty("hang"), timeout_s=1),
        job(Faulty("SIGSEGV")),
        job(Faulty("SIGKILL")),
        job(Faulty()),
    ]
    assert [cell["status"] for cell in run_locally(faults, 1)] == [
        "error: RuntimeError: out of ideas",
        "timeout: no result in 1 s",
        "crashed: the process ended with code -11",
        "crashed: the process ended with code -9",
        "ok",
    ]


def test_a_budget_cuts_off_a_candidate_that_would_never_end():
    short, long = run_locally([job(Faulty(tuned_fault="hang"), budgets=(1e-6, 3))], 1)
    assert [(cell["status"], cell["candidates"], cell["params"]) for cell in (short, long)] == [
        ("ok", 0, "{}"),
        ("ok", 1, "{}"),
    ]


def test_a_search_that_runs_out_of_candidates_counts_only_the_time_it_took():
    (cell,) = run_locally([job(Faulty(tuned_fault="raise"), budgets=(600,))], 1)
    assert (cell["status"], cell["candidates"]) == ("ok", 2)
    assert 0 < cell["tune_s"] < cell["budget_s"]


def test_a_candidate_that_crashes_loses_and_the_finished_ones_count():
    cells = run_locally(
        [job(Faulty(tuned_fault="SIGKILL"), (20, 600)), job(Faulty(tuned_fault="SIGKILL"), candidates=2)], 1
    )
    assert [(cell["status"], cell["candidates"], cell["params"]) for cell in cells] == [("ok", 1, "{}")] * 3


def test_a_baselines_worker_imports_no_torch_even_after_a_pfn():
    class Spy(LightGBM):
        def train(self, *arguments):
            if "torch" in sys.modules:
                raise RuntimeError("torch is loaded")
            super().train(*arguments)

        def identity(self):
            return LightGBM().identity()

    cells = run_locally([job(TrainedModel.load("kernel", "cpu")), job(Spy())], 1)
    assert [cell["status"] for cell in cells] == ["ok", "ok"]


def test_a_method_that_cannot_start_stops_the_run_before_any_cell(here):
    (here / "conf/method").mkdir(parents=True)
    (here / "conf/method/mine.yaml").write_text(
        "_target_: pfnbench.baselines.external.External\nclassifier: sklearn.svm.SVC\nparams: {kernal: rbf}"
    )
    assert "mine cannot start" in refusal(f"evaluate --config-dir conf {QUICK} methods=[mean,mine] out=a")
    assert not (here / "a/cells").exists()


def test_every_cell_keeps_the_predictions_that_its_scores_come_from(here):
    cells = scores(
        here / "a", "suite.only=[diabetes] methods=[linear] folds=1 perturb.label_noise=[0.5] perturb.seeds=2"
    )
    assert cells[["suite", "perturbation", "repeat"]].to_numpy().tolist() == [
        ["bundled", "label_noise", 0],
        ["bundled", "label_noise", 1],
        ["bundled", "none", 0],
    ]
    truth, kept = load_diabetes().target, store.Store(here / "a")
    for cell in kept.cells.values():
        predictions = kept.predictions(cell)
        assert np.sqrt(np.mean((predictions.mean[:, 0] - truth[predictions.rows]) ** 2)) == pytest.approx(cell["rmse"])
    assert cells["rmse"].nunique() == 3


def test_a_search_that_ends_on_the_default_takes_its_finished_cell(here):
    settings = "suite.only=[iris] methods=[linear] folds=1 workers=1"
    scores(here / "a", settings)
    cells = scores(here / "a", f"{settings} candidates=1").set_index("candidate_limit")
    assert cells["candidates"].to_dict() == {0: 0, 1: 1}
    assert cells["fit_s"].nunique() == 1
    alone = scores(here / "b", f"{settings} candidates=1")
    pd.testing.assert_frame_equal(results(cells.loc[[1]].reset_index()), results(alone))


def test_another_evaluation_lends_only_the_cells_that_match(here):
    def borrowed(out, settings):
        cells = scores(here / out, f"{QUICK} {settings} reuse=lender")
        return len(cells), cells["fit_s"].isin(lender["fit_s"]).sum()

    lender = scores(here / "lender", f"{QUICK} folds=2")
    assert borrowed("a", "folds=1") == (4, 4)
    assert borrowed("a", "folds=3") == (12, 8)
    assert borrowed("b", "folds=1 seed=1") == (4, 0)
    assert borrowed("c", "folds=1 spaces=paper") == (4, 2)


def test_the_harness_kl_equals_trainings(here):
    run(f"train {TINY_RUN} prior.features=2 trainer.max_steps=3 out=a")
    cells = scores(here / "b", "suite=gp suite.stream=validation suite.datasets=4 methods=[a,exact_gp] workers=1")
    divergence, trained = cells.groupby("method")[["kl", "nll"]].mean(), pd.read_csv("a/curve.csv").iloc[-1]
    assert divergence.loc["a"].tolist() == pytest.approx([trained["kl"], trained["nll"]], rel=1e-4)
    assert divergence.loc["exact_gp", "kl"] == pytest.approx(0, abs=1e-9)


def test_a_killed_evaluation_carries_on_to_the_same_scores_and_opens_no_port(here):
    settings = f"{QUICK} folds=4 candidates=3"
    process = subprocess.Popen([*COMMAND, "evaluate", *settings.split(), "out=broken"])
    wait_until(lambda: len(list(here.glob("broken/cells/*.json"))) >= 2)
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    assert not [connection for member in family for connection in member.net_connections("inet")]
    process.kill()
    process.wait()
    kept = {path: path.stat().st_mtime_ns for path in here.glob("broken/cells/*.json")}
    assert len(kept) < 16
    pd.testing.assert_frame_equal(results(scores(here / "broken", settings)), results(scores(here / "whole", settings)))
    assert kept == {path: path.stat().st_mtime_ns for path in kept}


def test_a_full_disk_keeps_finished_cells(here, monkeypatch):
    write = store.write_json

    def until_full(path, value):
        if path.parent.name == "cells" and len(list(here.glob("a/cells/*.json"))) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, value)

    with monkeypatch.context() as patch:
        patch.setattr(store, "write_json", until_full)
        assert "No space left" in refusal(f"evaluate {QUICK} folds=1 out=a")
    assert len(read_scores([here / "a"])) == 2
    assert len(scores(here / "a", f"{QUICK} folds=1")) == 4


def test_other_data_weights_or_settings_never_give_a_stale_score(here):
    x, y = houses()
    x.assign(y=y).to_csv("t.csv", index=False)
    run(f"train {TINY_RUN} prior.features=3 trainer.max_steps=1 out=model")
    settings = "suite=file suite.path=t.csv suite.target=y methods=[model] folds=1 logger=csv"
    before = scores(here / "a", settings)
    assert "other data, folds, seed or threads" in refusal(f"evaluate {settings} seed=1 out=a")
    (here / "model").rename("old")
    run(f"train {TINY_RUN} prior.features=3 trainer.max_steps=2 out=model")
    assert "other weights" in refusal(f"evaluate {settings} out=a")
    x.assign(y=y + 1).to_csv("t.csv", index=False)
    assert "other data" in refusal(f"evaluate {settings} methods=[mean] out=a")
    pd.testing.assert_frame_equal(read_scores([here / "a"]), before)


def test_a_dry_run_counts_and_runs_nothing(here, capsys):
    run(f"evaluate {QUICK} folds=10 budgets=[0,30,360] threads=2 perturb.missing=[0.1] dry_run=true out=a")
    assert "160 cells, 160 to run; 8.00 core-hours" in capsys.readouterr().err
    assert not list(here.iterdir())


def test_a_cluster_that_loses_a_worker_gives_the_local_scores(here):
    from distributed import LocalCluster

    run(f"train {TINY_RUN} prior.features=10 trainer.max_steps=1 out=model")
    settings = f"{QUICK} methods=[linear,model] folds=4 candidates=3"
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": here / "scratch"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        process = subprocess.Popen(
            [*COMMAND, "evaluate", *settings.split(), f"scheduler={cluster.scheduler_address}", "out=far"]
        )
        wait_until(lambda: list(here.glob("far/cells/*.json")))
        psutil.Process(cluster.workers[0].pid).kill()
        assert len(list(here.glob("far/cells/*.json"))) < 16
        assert process.wait(200) == 0
    pd.testing.assert_frame_equal(results(read_scores([here / "far"])), results(scores(here / "near", settings)))


def test_a_worker_that_joins_a_cluster_gets_jobs_while_the_others_are_busy(here, monkeypatch):
    from distributed import LocalCluster

    begun, release = [], threading.Event()

    def hold(job, workers):
        begun.append(job)
        release.wait(120)
        return [{}]

    monkeypatch.setattr("pfnbench.harness.executors.run_job", hold)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "local_directory": here / "scratch"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster:
        finished = []
        cells = run_on_cluster([job(Faulty())] * 6, cluster.scheduler_address)
        client = threading.Thread(target=finished.extend, args=(cells,))
        client.start()
        try:
            wait_until(lambda: begun)
            cluster.scale(3)
            wait_until(lambda: len(begun) == 3, 60)
        finally:
            release.set()
            client.join()
    assert len(finished) == 6
