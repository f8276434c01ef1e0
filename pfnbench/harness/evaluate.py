"""An evaluation from its config: plan, run what is missing, store."""

import contextlib
import json
import logging
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from joblib import cpu_count
from rich.progress import MofNCompleteColumn, Progress

from pfnbench.baselines import Method
from pfnbench.harness.executors import run_locally, run_on_cluster
from pfnbench.harness.methods import TrainedModel, resolve_methods
from pfnbench.harness.plan import Job, cell_id, check_settings, plan, remaining, with_default_cell
from pfnbench.harness.store import Store
from pfnbench.runs.config import CONF, build, import_plugins
from pfnbench.runs.folder import exclusive, write_json
from pfnbench.runs.provenance import provenance
from pfnbench.tasks import Suite

GP_PRIOR = "pfnbench.priors.gp.GPPrior"
SECONDS_BETWEEN_LINES = 20
log = logging.getLogger(__name__)


def _matching_prior(prior: dict[str, Any], methods: dict[str, Method]) -> dict[str, Any]:
    """Settings of `suite=gp` that are left null take the value that the runs were trained with."""
    trained = [method.record["config"]["prior"] for method in methods.values() if isinstance(method, TrainedModel)]
    trained = [settings for settings in trained if settings["_target_"] == GP_PRIOR]
    matched = {}
    for name, value in prior.items():
        options = {json.dumps(settings.get(name)) for settings in trained} if value is None else {json.dumps(value)}
        if len(options) > 1:
            raise ValueError(f"The runs differ in prior.{name}. Choose one with suite.prior.{name}=...")
        if options and (chosen := json.loads(options.pop())) is not None:
            # Only plain numbers and names may come from a stored file: a mapping could name code to run.
            if value is None and "{" in json.dumps(chosen):
                raise ValueError(f"A run's stored prior.{name} is not a plain value.")
            matched[name] = chosen
    return matched


def load_suite(config: dict[str, Any], methods: dict[str, Method]) -> Suite:
    settings = config["suite"]
    if settings.get("prior", {}).get("_target_") == GP_PRIOR:
        settings = settings | {"prior": _matching_prior(settings["prior"], methods)}
    suite = build(settings, seed=config["seed"], splits=config["splits"])
    for note in suite.notes:
        log.warning(note)
    if not suite.tasks:
        raise ValueError("The suite has no table within its limits.")
    return suite


def _with_progress(cells: Iterator[dict[str, Any]], total: int) -> Iterator[dict[str, Any]]:
    """Off a terminal, a line now and then instead of a bar."""
    started = printed = time.monotonic()
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), transient=True, speed_estimate_period=86_400)
    bar.disable = not bar.console.is_terminal
    with bar if not bar.disable else contextlib.nullcontext():
        task = bar.add_task("cells", total=total)
        for count, cell in enumerate(cells, 1):
            yield cell
            bar.advance(task)
            if cell["status"].startswith(("error", "timeout", "crashed")):
                log.warning("%s on %s, fold %d: %s", cell["method"], cell["dataset"], cell["fold"], cell["status"])
            if bar.disable and time.monotonic() - printed > SECONDS_BETWEEN_LINES:
                printed = time.monotonic()
                left = timedelta(seconds=round((printed - started) * (total - count) / count))
                log.info("%d of %d cells, about %s left", count, total, left)


def _describe(jobs: list[Job], left: list[Job]) -> str:
    cells, missing = (sum(len(job.budgets) for job in group) for group in (jobs, left))
    hours = sum(max(job.budgets) * job.threads for job in left) / 3600
    by_count = sum(job.candidates for job in left)
    tuning = f"{by_count} candidates to try" if by_count else f"{hours:.2f} core-hours of tuning"
    return f"{cells} cells, {missing} to run; {tuning}"


def evaluate(
    config: dict[str, Any], out: Path, config_folders: Sequence[Path] = (CONF,), reuse: Path | None = None
) -> set[str]:
    """Leaves scores.csv in `out`, with every cell ever finished there. Returns the ids of the cells asked for.

    `reuse` is another evaluation's folder, whose matching cells need not run again.
    """
    check_settings(config)
    import_plugins(config["plugins"])
    methods = resolve_methods(config, config_folders)
    suite = load_suite(config, methods)
    jobs = plan(suite.tasks, methods, config)
    planned = [job.cell(budget) for job in jobs for budget in job.budgets]
    with exclusive(out):
        store = Store(out)
        store.check(planned)
        if reuse:
            store.adopt(planned, Store(reuse))
        left = [with_default_cell(job, store.cells) for job in remaining(jobs, store.done(config["retry_failed"]))]
        log.info(_describe(jobs, left))
        if config["dry_run"]:
            return set()
        history = out / "evaluations.json"
        if left:
            earlier = json.loads(history.read_text()) if history.exists() else []
            write_json(history, [*earlier, {"config": config, "notes": suite.notes} | provenance()])
        workers = config["workers"] or max(1, cpu_count(only_physical_cores=True) // config["threads"])
        cells = run_on_cluster(left, config["scheduler"]) if config["scheduler"] else run_locally(left, workers)
        try:
            for cell in _with_progress(cells, sum(len(job.budgets) for job in left)):
                store.add(cell)
        finally:
            store.write_scores()
    return set(map(cell_id, planned))
