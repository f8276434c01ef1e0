"""What several test files share. Methods live here so that worker processes can import them."""

import json
import os
import re
import shlex
import signal
import struct
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor

from pfnbench.baselines import Method
from pfnbench.cli import main
from pfnbench.cli.help import CONFIGURED
from pfnbench.cli.overrides import jobs_of
from pfnbench.settings.config import configure
from pfnbench.tasks import Task

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
COMMAND = [sys.executable, "-m", "pfnbench"]
TINY_RUN = "logger=csv prior.rows=12 prior.queries=6 prior.tables=2 model.width=16 trainer.validation_batches=2"


def run(command):
    main(shlex.split(command))


def blocks_of(page, languages="python|bash"):
    """The language and the text of each block of code."""
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def settings_of(command):
    """The settings that a command line of train, evaluate or reproduce gives."""
    name, *overrides = shlex.split(command)
    return configure(CONFIGURED[name].settings, jobs_of(overrides)[0])


def wandb_records(folder):
    """What each offline run would send, by its folder's name."""
    from wandb.proto.wandb_internal_pb2 import Record

    runs = {}
    for path in sorted(Path(folder).glob("wandb/offline-run-*/*.wandb")):
        runs[path.parent.name] = [Record.FromString(payload) for payload in _log_payloads(path.read_bytes())]
    return runs


def _log_payloads(content):
    """LevelDB's log format, after a header of 7 bytes: blocks of 32 KiB, in which each fragment has a header too."""
    place, payload = 7, b""
    while place < len(content):
        if (room := 32768 - place % 32768) < 7:
            place += room
            continue
        length, kind = struct.unpack_from("<HB", content, place + 4)
        payload += content[place + 7 : place + 7 + length]
        place += 7 + length
        if kind in (1, 4):  # whole, or the last fragment
            yield payload
            payload = b""


def wandb_values(items):
    return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}


def refusal(command):
    with pytest.raises(SystemExit) as stopped:
        run(command)
    assert isinstance(stopped.value.code, str)
    assert "\n" not in stopped.value.code
    return stopped.value.code


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def houses(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "area": rng.uniform(20, 200, rows).round(2),
            "rooms": rng.integers(1, 6, rows),
            "town": rng.choice(["Ås", "Bree", "Cork"], rows),
        }
    )
    price = 2 * frame["area"] + 60 * (frame["town"] == "Cork") + rng.normal(0, 5, rows)
    return frame, price.round(1).rename("price")


def house_task(kind="regression", rows=120):
    frame, price = houses(rows)
    return Task.from_table("houses", kind, frame, price if kind == "regression" else price > price.median(), 5, 0)


class Misbehaving(DummyRegressor):
    def __init__(self, fault=None):
        super().__init__()
        self.fault = fault

    def fit(self, X, y):
        if self.fault == "raise":
            raise RuntimeError("out of ideas")
        if self.fault == "hang":
            time.sleep(600)
        if self.fault in ("SIGSEGV", "SIGKILL"):
            os.kill(os.getpid(), getattr(signal, self.fault))
        return super().fit(X, y)


@dataclass(frozen=True)
class Faulty(Method):
    fault: str | None = None
    tuned_fault: str | None = None

    def build(self, task, seed, threads):
        return Misbehaving(self.fault)

    def space(self, kind):
        return {"fault": [self.tuned_fault]} if self.tuned_fault else {}
