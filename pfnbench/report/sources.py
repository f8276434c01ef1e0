"""Reads the runs of a report, and keeps their merged scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from pfnbench.harness import store
from pfnbench.report.settings import ReportSettings
from pfnbench.runs.folder import exclusive, read_json, write_json

REPLACE_REMEDY = "These runs cannot share a report, unless --replace or --drop leaves one version of each method."
STUDY_DEFAULTS = ("group_by", "reference", "metrics", "labels", "pool", "blends", "published")


def _folder(run: Path) -> Path:
    return run.parent if run.is_file() else run


def _evaluations(run: Path) -> list[Path]:
    """A study's, if the run is one."""
    listed = read_study(run).get("cells")
    folders = [folder for folder in sorted((run / "evaluations").glob("*")) if listed is None or folder.name in listed]
    return [folder for folder in folders if store.scores_path(folder).is_file() or (folder / "cells").is_dir()]


def read_study(run: Path) -> dict[str, Any]:
    path = run / "study.json"
    return read_json(path, "Run the study's command again.") if path.is_file() else {}


def completed(settings: ReportSettings) -> ReportSettings:
    """With paths for `runs` and `out`, and a study's or an evaluation's own choices wherever the user made none."""
    runs = [Path(run).expanduser() for run in settings.runs]
    if not runs or (len(runs) > 1 and not settings.out):
        raise ValueError("To merge several runs, name a folder for the report with --out." if runs else "No runs.")
    study = read_study(runs[0]) if len(runs) == 1 else {}
    # A study that writes sections of its own keeps its page.
    out = runs[0] / "report" if study and "report" not in study else _folder(runs[0])
    stored = {name: study.get("report", {}).get(name) for name in STUDY_DEFAULTS}
    if settings.group_by and list(settings.group_by) != stored["group_by"]:
        stored = {name: stored[name] for name in ("metrics", "published")}
    if len(runs) == 1 and not study and (launches := store.read_history(_folder(runs[0]))):
        stored["published"] = launches[-1]["config"].get("published")
    defaults = {name: value for name, value in stored.items() if value and not getattr(settings, name)}
    if labels := stored.get("labels"):
        unused = set(stored["metrics"] or ()) - set(settings.metrics) if settings.metrics else set()
        defaults["labels"] = {name: label for name, label in labels.items() if name not in unused} | settings.labels
    return replace(settings, runs=runs, out=Path(settings.out or out).expanduser(), **defaults)


def circumstances(folders: Sequence[Path]) -> list[str]:
    """The suites' notes, and the hardware."""
    records = [record for folder in folders for record in store.read_history(folder)]
    notes = [note for record in records for note in record["notes"]]
    for record in records:
        hardware, threads = record["hardware"], record["config"]["threads"]
        notes.append(
            f"Launched from {hardware['processor']} ({hardware['cores']} cores); threads for each cell: {threads}."
        )
    return list(dict.fromkeys(notes))


def _read(path: Path) -> pd.DataFrame:
    return store.read_scores([path]).assign(source=_folder(path))


def _still_in_study(scores: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """After a study's file is edited, its folders can hold cells that it no longer asks for."""
    listed = read_study(folder.parents[1]).get("cells")
    return scores if listed is None else scores[pd.Index(store.cell_ids(scores)).isin(listed[folder.name])]


def _one_suite_a_table(scores: pd.DataFrame) -> pd.DataFrame:
    """The same table can come through two suites, or from a store that names none."""
    named = scores["suite"].where(scores["suite"] != "")
    suites = named.groupby(scores["dataset"]).transform("first")
    return scores.assign(suite=suites.where(suites.notna(), named.dropna().iloc[0] if named.nunique() == 1 else ""))


@dataclass(frozen=True)
class Sources:
    """`scores` has each cell's folder as `source`. `missing` cells were planned, and have not run."""

    scores: pd.DataFrame
    folders: list[Path]
    missing: int
    merges: bool

    @classmethod
    def read(cls, settings: ReportSettings) -> "Sources":
        """`settings` are `completed`. Scores that are already in `out` join the report."""
        out = settings.out
        of_studies = [folder for run in settings.runs for folder in _evaluations(run)]
        paths = [run for run in settings.runs if not _evaluations(run)]
        merges = not of_studies and any(_folder(path).resolve() != out.resolve() for path in paths)
        if merges and len(store.read_store(out)):
            paths.insert(0, out)
        frames = {path: _read(path) for path in [*paths, *of_studies]}
        folders = list(dict.fromkeys(map(_folder, frames)))
        pending = [store.read_pending(folder) for folder in folders]
        planned = {key for cells in pending for key, method in cells.items() if method not in settings.drop}
        missing = len(planned - {key for frame in frames.values() if planned for key in store.cell_ids(frame)})

        methods = dict.fromkeys(method for frame in frames.values() for method in frame["method"].unique())
        if unknown := sorted({*settings.drop, *settings.replace} - set(methods)):
            raise ValueError(f"There is no method {unknown[0]!r} in these runs. They have {', '.join(methods)}.")
        left_out = set(settings.drop)
        for path, frame in reversed(list(frames.items())):
            frames[path] = frame[~frame["method"].isin(left_out)]
            left_out |= set(settings.replace) & set(frame["method"]) if path in paths else set()
        if all(frame.empty for frame in frames.values()):
            raise ValueError("--drop leaves no method.")
        # A study's suites stay apart, since the draws of two priors have the same names.
        suites = [_still_in_study(frames[folder], folder).assign(suite=folder.name) for folder in of_studies]
        if paths:
            suites.append(_one_suite_a_table(store.merge_scores([frames[path] for path in paths], REPLACE_REMEDY)))
        scores = pd.concat(suites, ignore_index=True)
        for _, own in scores.groupby("suite") if of_studies else ():
            store.check_comparable(own, REPLACE_REMEDY)
        return cls(scores.drop_duplicates(["suite", *store.CELL_KEY], ignore_index=True), folders, missing, merges)

    def keep(self, out: Path) -> None:
        """Makes `out` an evaluation's folder with these cells. None that it already has is lost."""
        with exclusive(out):
            own = store.read_store(out).assign(source=out)
            scores = store.merge_scores([own, self.scores], f"Choose another --out than {out}.")
            for cell in scores.loc[scores["source"] != out, [*store.CELL_KEY, "status", "source"]].to_dict("records"):
                store.copy_predictions(cell, cell["source"], out)
            history = {store.digest(record): record for folder in self.folders for record in store.read_history(folder)}
            write_json(out / "evaluations.json", list(history.values()))
            store.write_scores(scores.drop(columns="source"), out)
