"""Checks the whole of a study before any of it runs, and says what is left to do."""

import logging
from collections import Counter
from pathlib import Path

from pfnbench.baselines import Method
from pfnbench.harness.cells import request_for
from pfnbench.harness.evaluate import Evaluation, Work, check_starts, describe
from pfnbench.harness.methods import TrainedModel
from pfnbench.models.storage import FILE_NAME
from pfnbench.studies.study import Deferred, Scores, Study, Training
from pfnbench.training.prepare import prepare
from pfnbench.training.record import check_folder, decisive
from pfnbench.training.settings import TrainSettings

log = logging.getLogger(__name__)


def _check_training(
    study: Study, step: Training, untrained: dict[str, Method], waiting: dict[str, TrainSettings]
) -> None:
    for values, settings in zip(step.runs.values(), study.training_settings(step.runs), strict=True):
        run = prepare(settings)
        deferred = any(isinstance(value, Deferred) for value in values.values())
        if not ((Path(settings.out) / FILE_NAME).exists() if deferred else check_folder(run)):
            untrained[settings.out] = TrainedModel.stand_in(run.model, decisive(run.settings.to_mapping()))
            waiting[settings.out] = settings


def check(study: Study) -> list[Evaluation]:
    """Builds every model, loads every table and starts every method, and says what is left to do."""
    untrained: dict[str, Method] = {}
    waiting: dict[str, TrainSettings] = {}
    evaluations, lines = [], []
    named = {label for step in study.steps if isinstance(step, Scores) for label in step.settings.named_methods}
    if unused := study.named_for_all() - named:
        raise ValueError(f"evaluate names the method {unused.pop()}, which the study does not have.")
    if study.command.data and not study.uses_data:
        raise ValueError(f"At scale={study.command.scale}, this study takes no tables from data={study.command.data}.")
    if study.command.train and not any(isinstance(step, Training) and step.runs for step in study.steps):
        raise ValueError(f"This study trains nothing, so train.{next(iter(study.command.train))} has no use.")
    for step in study.steps:
        if isinstance(step, Training):
            _check_training(study, step, untrained, waiting)
            continue
        evaluation = Evaluation.plan(step.settings, untrained, study.suite)
        evaluations.append(evaluation)
        work = Work.of(evaluation)
        check_starts(work.left, study.workers)
        notes = [*work.notes, *_check_limits(evaluation)]
        lines += [f"{Path(step.settings.out).name}: {describe(len(evaluation.cells), work.left)}"]
        lines += [f"  {note}" for note in notes]
    runs = {out for step in study.steps if isinstance(step, Training) for out in step.runs}
    log.info("\n".join([_describe_training(len(runs), list(waiting.values())), *lines]))
    return evaluations


def _check_limits(evaluation: Evaluation) -> list[str]:
    """A note for each method that cannot take some tables. A trained model that can take none is refused."""
    reasons: dict[str, dict[str, str]] = {entry.name: {} for entry in evaluation.entries}
    taken: Counter[str] = Counter()
    for job in evaluation.jobs:
        if job.fold == 0 and job.condition.repeat == evaluation.settings.perturb.seeds[0] * bool(job.condition.level):
            if reason := job.entry.method.unsupported(request_for(job).task):
                reasons[job.entry.name][job.task.name] = reason
            else:
                taken[job.entry.name] += 1
    notes = []
    for entry in evaluation.entries:
        if own := reasons[entry.name]:
            table, reason = next(iter(own.items()))
            note = f"{entry.name} cannot take {len(own)} of the tables, such as {table}: {reason}"
            if isinstance(entry.method, TrainedModel) and not taken[entry.name]:
                raise ValueError(f"In {Path(evaluation.settings.out).name}, {note}")
            notes.append(note)
    return notes


def _describe_training(runs: int, waiting: list[TrainSettings]) -> str:
    timed = [run.trainer.max_minutes for run in waiting if run.trainer.max_minutes is not None]
    counted = [run.trainer for run in waiting if run.trainer.max_minutes is None]
    steps = sum(trainer.default_steps if trainer.max_steps is None else trainer.max_steps for trainer in counted)
    budgets = [f"up to {sum(timed):g} minutes"] * bool(timed) + [f"{steps:,} steps"] * bool(counted)
    return f"training: {runs} runs, {len(waiting)} to run" + (f"; {' and '.join(budgets)}" if budgets else "")
