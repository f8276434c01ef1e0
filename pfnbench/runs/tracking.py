"""Weights & Biases, offline unless asked otherwise."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def check_logger(logger: Mapping[str, Any]) -> None:
    if logger["name"] == "wandb" and logger["mode"] not in ("offline", "online"):
        raise ValueError(f"logger.mode is offline or online; got {logger['mode']!r}.")


@contextmanager
def wandb_run(
    logger: Mapping[str, Any], out: Path, job_type: str, config: Mapping[str, Any], group: str
) -> Iterator[Any]:
    """One W&B run, closed even after a failure; None when the logger is not W&B."""
    if logger["name"] != "wandb":
        yield None
        return
    folder = out.resolve()
    defaults = {f"WANDB_{name}_DIR": str(folder / "wandb" / name.lower()) for name in ("CACHE", "DATA", "ARTIFACT")}
    # The client reads these on import and on start-up, before `init` sees its arguments.
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ["WANDB_MODE"] = logger["mode"]
    import wandb

    exit_code = 1
    try:
        yield wandb.init(
            project=logger["project"],
            entity=logger["entity"],
            group=logger["group"] or group,
            name=f"{folder.parent.name}/{folder.name}",
            job_type=job_type,
            config=dict(config),
            dir=folder,
            mode=logger["mode"],
            settings=wandb.Settings(silent=logger["mode"] == "offline", console="off", disable_git=True),
        )
        exit_code = 0
    finally:
        wandb.finish(exit_code)
        wandb.teardown()
        for name in added:
            del os.environ[name]
