"""An evaluation from its settings: plan, check, run what is missing, store."""

import contextlib
import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import pandas as pd
from joblib import cpu_count
from rich.progress import MofNCompleteColumn, Progress

from pfnbench.baselines import Method
from pfnbench.harness import earlier
from pfnbench.harness.cells import Workers, check_start
from pfnbench.harness.conditions import conditions
from pfnbench.harness.executors import run_locally, run_on_cluster
from pfnbench.harness.methods import TrainedModel, resolve_methods
from pfnbench.harness.plan import Entry, Job, default_of, plan, remaining
from pfnbench.harness.settings import EvaluateSettings
from pfnbench.harness.store import Cell, Store, cell_id, cell_ids, copy_predictions, read_history, read_scores
from pfnbench.harness.suites import load_suite, matched_to
from pfnbench.plugins import import_plugins
from pfnbench.runs.folder import exclusive, write_json
from pfnbench.runs.provenance import provenance
from pfnbench.tasks import Suite

SECONDS_BETWEEN_LINES = 20
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """Everything that the settings ask for, whether or not it has run."""

    settings: EvaluateSettings
    suite: Suite
    entries: list[Entry]
    jobs: list[Job]

    @classmethod
    def plan(
        cls,
        settings: EvaluateSettings,
        untrained: Mapping[str, Method] | None = None,
        load: Callable[[EvaluateSettings], Suite] = load_suite,
    ) -> "Evaluation":
        """`untrained` has stand-ins, by folder, for the runs that do not exist yet."""
        import_plugins(settings.plugins)
        conditions(settings.perturb)  # a mistake there should not wait for a download
        methods = resolve_methods(settings, untrained)
        suite = load(matched_to(settings, methods.values()))
        entries = [Entry(name, method) for name, method in methods.items()]
        return cls(settings, suite, entries, plan(suite.tasks, entries, settings))

    @property
    def cells(self) -> list[Cell]:
        return [job.cell(budget) for job in self.jobs for budget in job.budgets]


@dataclass(frozen=True)
class Work:
    """An evaluation against its folder: what can be taken from elsewhere, and what is left to run."""

    store: Store
    left: list[Job]
    archived: dict[str, Cell]
    replaced: list[str]
    notes: list[str]

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Work":
        """Writes nothing. Refuses a folder whose scores would be mistaken for these."""
        settings, out = evaluation.settings, Path(evaluation.settings.out)
        read_history(out)
        store, other = Store(out), Store(Path(settings.reuse).expanduser()) if settings.reuse else None
        if other and not other.cells:
            raise FileNotFoundError(f"reuse names {settings.reuse}, which holds no scores.")
        stale = earlier.outdated(store, [entry for entry in evaluation.entries if entry.name not in settings.archived])
        for entry in stale:
            if entry.name not in settings.rescore:
                earlier.refuse_outdated(entry, out)
        replaced, planned = [entry.name for entry in stale], evaluation.cells
        kept = {key: cell for key, cell in store.cells.items() if cell["method"] not in replaced}
        store.cells = kept
        fresh = [cell for cell in planned if cell["method"] not in settings.archived]
        wanted = [cell for cell in planned if cell["method"] in settings.archived]
        archived, notes = earlier.archived_cells(wanted, other or store) if wanted else ({}, [])
        store.check([*fresh, *archived.values()])
        earlier.check_perturbations(store, fresh)
        if other:
            store.adopt(fresh, other)
        jobs = [job for job in evaluation.jobs if job.entry.name not in settings.archived]
        left = remaining(jobs, store.done(settings.retry_failed))
        return cls(store, left, archived, replaced, [*evaluation.suite.notes, *notes])


def describe(cells: int, left: list[Job]) -> str:
    hours = sum(max(job.budgets) * job.threads for job in left) / 3600
    by_count = sum(job.candidates for job in left)
    tuning = f"{by_count} candidates to try" if by_count else f"{hours:.2f} core-hours of tuning"
    return f"{cells} cells, {sum(len(job.budgets) for job in left)} to run; {tuning}"


def check_starts(jobs: list[Job], workers: Workers) -> None:
    """Starts each method once on each kind of task."""
    for job in jobs:
        key, method = (job.entry.columns["method_id"], job.task.kind), job.entry.method
        if key not in workers.started and not isinstance(method, TrainedModel) and not method.unsupported(job.task):
            check_start(job, workers)
            workers.started.add(key)


def _with_progress(cells: Iterator[Cell], total: int) -> Iterator[Cell]:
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


def _record_launch(evaluation: Evaluation, notes: list[str]) -> None:
    out = Path(evaluation.settings.out)
    ran = [entry for entry in evaluation.entries if entry.name not in evaluation.settings.archived]
    launch = {"config": evaluation.settings.to_mapping(), "notes": notes}
    launch["methods"] = {entry.name: entry.identity for entry in ran}
    write_json(
        out / "evaluations.json", [*read_history(out), json.loads(json.dumps(launch, default=str)) | provenance()]
    )


def _with_default(job: Job, store: Store) -> Job:
    default = default_of(job, store.cells)
    return replace(job, default_cell=default | {"predictions": store.predictions(default)}) if default else job


def _run(evaluation: Evaluation, work: Work, workers: Workers) -> None:
    settings, store = evaluation.settings, work.store
    if work.replaced:
        Store(store.out).drop(work.replaced)
    borrowed = {key: cell for key, cell in work.archived.items() if store.cells.get(key) != cell}
    if work.left or borrowed or not (store.out / "evaluations.json").exists():
        _record_launch(evaluation, work.notes)
    for cell in borrowed.values() if settings.reuse else ():
        copy_predictions(cell, Path(settings.reuse or "").expanduser(), store.out)
    store.cells |= borrowed
    if borrowed or settings.reuse:
        store.write_scores()
    store.expect(job.cell(budget) for job in work.left for budget in job.budgets)
    left = [_with_default(job, store) for job in work.left]
    count = settings.workers or max(1, cpu_count(only_physical_cores=True) // settings.threads)
    cells = run_on_cluster(left, settings.scheduler) if settings.scheduler else run_locally(left, count, workers)
    try:
        with contextlib.closing(cells):
            for cell in _with_progress(cells, sum(len(job.budgets) for job in left)):
                store.add(cell)
    finally:
        store.write_scores()


def score(evaluation: Evaluation, workers: Workers | None = None) -> pd.DataFrame:
    """Runs the cells that `out` lacks, and returns all those asked for, one a row. A dry run returns none.

    Evaluations that follow each other may share `workers`, which saves starting their processes again.
    """
    settings, out = evaluation.settings, Path(evaluation.settings.out)
    with contextlib.ExitStack() as stack:
        if not settings.dry_run:
            stack.enter_context(exclusive(out))
        work, workers = Work.of(evaluation), workers or stack.enter_context(Workers())
        check_starts(work.left, workers)
        for note in work.notes:
            log.warning(note)
        asked = set(map(cell_id, evaluation.cells))
        log.info(describe(len(asked), work.left))
        if settings.dry_run:
            return pd.DataFrame()
        _run(evaluation, work, workers)
        scores = read_scores([out])
    return scores[[key in asked for key in cell_ids(scores)]].reset_index(drop=True)
