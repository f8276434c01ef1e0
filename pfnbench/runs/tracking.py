"""Weights & Biases, offline unless asked otherwise."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from pfnbench.runs.folder import write_atomically
from pfnbench.settings.base import LoggerSettings

_in_session = ContextVar("in_session", default=False)


def _mode(logger: LoggerSettings) -> str:
    """The user's variable wins, except that it never sends a run which was asked to stay offline."""
    variable = os.environ.get("WANDB_MODE")
    if logger.mode == "offline" and variable != "disabled":
        return "offline"
    return variable or logger.mode or "offline"


@contextmanager
def wandb_session(logger: LoggerSettings, out: Path) -> Iterator[None]:
    """Keeps W&B's files inside `out`, and its helper process alive for all the runs that are opened within."""
    if logger.name != "wandb" or _in_session.get():
        yield
        return
    folder = out.resolve() / "wandb"
    defaults = {f"WANDB_{name}_DIR": str(folder / name.lower()) for name in ("CACHE", "DATA", "ARTIFACT")}
    defaults["WANDB_ERROR_REPORTING"] = "false"
    # The client reads these on import and on start-up, before `init` sees its arguments.
    wanted = {name: os.environ.get(name, value) for name, value in defaults.items()} | {"WANDB_MODE": _mode(logger)}
    before = {name: os.environ.get(name) for name in wanted}
    os.environ.update(wanted)
    token = _in_session.set(True)
    import wandb

    try:
        yield
    finally:
        wandb.teardown()
        _in_session.reset(token)
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def run_id(out: Path, key: str) -> str:
    """The same for the same folder and key, even after the folder has moved."""
    token = out / "wandb" / "token"
    if not token.exists():
        write_atomically(token, secrets.token_hex(8))
    return hashlib.sha256(token.read_bytes() + key.encode()).hexdigest()[:12]


@contextmanager
def wandb_run(
    logger: LoggerSettings,
    out: Path,
    job_type: str,
    config: Mapping[str, Any],
    group: str,
    name: str | None = None,
    key: str | None = None,
    replace: bool = False,
) -> Iterator[Any]:
    """One W&B run, closed even after a failure; None when the logger is not W&B.

    Opening the same `key` (by default `job_type`) in the same `out` again continues that run. With `replace`, what it
    recorded offline before is deleted.
    """
    if logger.name != "wandb":
        yield None
        return
    with wandb_session(logger, out):
        import wandb

        folder, mode, identifier = out.resolve(), _mode(logger), run_id(out, key or job_type)
        for earlier in folder.glob(f"wandb/offline-run-*-{identifier}") if replace else ():
            shutil.rmtree(earlier)
        run = wandb.init(
            id=identifier,
            resume="allow" if mode == "online" or not replace else None,
            project=logger.project or os.environ.get("WANDB_PROJECT") or "pfnbench",
            entity=logger.entity,
            group=logger.group or os.environ.get("WANDB_RUN_GROUP") or group,
            name=name or f"{folder.parent.name}/{folder.name}",
            job_type=job_type,
            config=dict(config),
            dir=folder,
            settings=wandb.Settings(mode=mode, silent=mode != "online", console="off", disable_git=True),  # type: ignore[arg-type]
        )
        exit_code = 1
        try:
            yield run
            exit_code = 0
        finally:
            run.finish(exit_code)
