"""A report in W&B: one run with its tables, figures and cells, and one run for each model or method."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pfnbench.runs.tracking import run_id, wandb_run
from pfnbench.settings.base import LoggerSettings


def _as_table(frame: pd.DataFrame) -> Any:
    import wandb

    frame = frame.loc[:, ~frame.columns.duplicated()]
    texts = frame.select_dtypes(exclude=["number", "bool"]).columns
    plain = frame.astype(dict.fromkeys(texts, str)).astype(object).where(frame.notna(), None)
    return wandb.Table(columns=list(frame.columns), data=plain.to_numpy().tolist())


def log_report(
    logger: LoggerSettings,
    out: Path,
    group: str,
    title: str,
    tables: Mapping[str, pd.DataFrame],
    figures: Sequence[str],
    cells: pd.DataFrame | None,
) -> None:
    with wandb_run(logger, out, "report", {"title": title}, group, replace=True) as run:
        if run:
            import wandb

            logged = {f"tables/{name}": _as_table(frame) for name, frame in tables.items()}
            logged |= {f"figures/{name}": wandb.Image(str(out / "figures" / f"{name}.png")) for name in figures}
            if cells is not None and len(cells) <= wandb.Table.MAX_ROWS:
                logged["cells"] = _as_table(cells)
            elif cells is not None:
                # W&B would cut a longer table short, after taking most of a minute over it.
                artifact = wandb.Artifact(f"cells-{run.id}", "scores")
                with artifact.new_file("cells.parquet", "wb") as file:
                    cells.to_parquet(file)
                run.log_artifact(artifact)
            run.log(logged)


def log_methods(
    logger: LoggerSettings,
    out: Path,
    group: str,
    configs: Mapping[str, Mapping[str, Any]],
    summaries: Mapping[str, Mapping[str, float]],
) -> None:
    """Offline, the runs of the last report are replaced, and those of methods that it no longer has are deleted."""
    record = out / "wandb" / "methods.txt"
    for identifier in record.read_text().split() if record.is_file() else ():
        for earlier in (out / "wandb").glob("offline-run-*"):
            if earlier.name.endswith(f"-{identifier}"):
                shutil.rmtree(earlier)
    identifiers = [run_id(out, f"scores of {name}") for name in configs]
    record.write_text("\n".join(identifiers))
    for name, config in configs.items():
        with wandb_run(logger, out, "scores", config, group, name, f"scores of {name}", replace=True) as run:
            run.summary.update(dict(summaries.get(name, {})))
