"""`make gpu`: the CUDA tests, every model's training speed, and the full two-stream PFN trained for the time left.

It uses no network. The same command carries on after an interruption. `--rehearse` takes every step on the CPU, on
tiny tables.
"""

import argparse
import logging
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from joblib import cpu_count

from pfnbench.report.document import Section, write_document
from pfnbench.runs.folder import read_json, write_json
from pfnbench.settings.base import LoggerSettings
from pfnbench.settings.config import configure
from pfnbench.studies.training_speed import speed_table, training_speed
from pfnbench.training.prepare import prepare
from pfnbench.training.run import train
from pfnbench.training.settings import TrainSettings

CUDA_TESTS = Path("tests/test_cuda.py")
FULL = {"prior": "scm_batched_full", "model": "two_stream_full"}
COMPILED, UNCOMPILED = "two_stream_full", "two_stream_full, not compiled"
MODELS: dict[str, dict[str, Any]] = {
    "kernel": {"prior": "scm_broad", "model": "kernel"},
    "tabpfn": {"prior": "scm_small", "model": "tabpfn", "prior.tables": 32},
    "tabpfn_paper": {"prior": "scm_paper", "model": "tabpfn_paper", "trainer.precision": "bf16-mixed"},
    **{name: {"prior": "gp", "model": name, "prior.tables": 512} for name in ("transformer", "cnn", "rnn", "lstm")},
    "steered": {"prior": "smooth", "model": "steered"},
    "two_stream": {"prior": "scm_batched_full", "model": "two_stream", "trainer.precision": "bf16-mixed"},
    UNCOMPILED: FULL | {"trainer.compile": False},
    COMPILED: FULL,
}
# A timed run validates twice, and is timed between the two. The full size gets steps, since its batches vary so much.
TIMED = {"trainer.validations": 2, "trainer.validation_batches": 1}
SHORT, FULL_SIZE_STEPS = {"trainer.max_minutes": 0.07}, {"trainer.max_steps": 140}
TEST_WORKERS = 4
# bfloat16 and compiling take minutes on a CPU, so tests/training/test_steps.py checks them instead.
REHEARSAL = {"max_steps": 2, "draws": 1, "validations": 2, "validation_batches": 1, "accelerator": "cpu"}
REHEARSAL |= {"precision": "32-true", "compile": False}
# Each prior takes those of these that it has.
TINY_TABLES = {"rows": [12, 16], "final_rows": [16, 20], "features": [2, 3], "queries": 4}
TINY_TABLES |= {"tables": 2, "max_tables": 2, "wide": 0}
# The full prior's batches are sized for a GPU with this much memory, and shrink with a smaller one's.
FULL_BATCH_GB = 70
# For validating, saving, and starting the workers, which a run's budget does not count.
SPARE_MINUTES, FEWEST_MINUTES = 1.0, 1.0
MOST_WEIGHT_BYTES = 16_000_000
log = logging.getLogger("pfnbench.gpu_job")


@dataclass(frozen=True)
class Job:
    out: Path
    minutes: float
    init: str | None
    rehearse: bool

    def settings(self, folder: str, values: dict[str, Any]) -> TrainSettings:
        values = {"logger": "csv", "out": str(self.out / folder), "trainer.threads": 1} | values
        prior = configure(TrainSettings, values).prior.settings
        if self.rehearse:
            values |= {f"trainer.{name}": value for name, value in REHEARSAL.items()}
            values |= {f"prior.{name}": value for name, value in TINY_TABLES.items() if name in prior}
        else:
            values |= {"trainer.accelerator": "cuda", "trainer.workers": max(1, min(cpu_count() - 2, 32))}
            if "batch_cells" in prior:
                share = min(1.0, torch.cuda.get_device_properties(0).total_memory / 1e9 / FULL_BATCH_GB)
                values |= {f"prior.{name}": round(share * prior[name]) for name in ("batch_cells", "max_cells")}
        return configure(TrainSettings, values)

    def timed_run(self, folder: str, name: str, budget: dict[str, Any]) -> TrainSettings | None:
        """None if it fails, so that one fault does not cost the whole half hour."""
        steady = {"prior.final_rows": None} if MODELS[name]["prior"] == FULL["prior"] else {}
        try:
            settings = self.settings(f"speed/{folder}", MODELS[name] | TIMED | budget | steady)
            train(settings)
            return settings
        except Exception:
            log.exception("Training %s failed.", name)
            return None
        finally:
            torch.cuda.empty_cache()

    def speeds(self) -> dict[str, dict[str, Any]]:
        found = {}
        for number, name in enumerate(MODELS):
            budget = FULL_SIZE_STEPS if name in (COMPILED, UNCOMPILED) else SHORT
            if settings := self.timed_run(str(number), name, budget):
                try:
                    found[name] = training_speed(settings)
                except Exception:
                    log.exception("Counting the work of %s failed.", name)
        return found

    def test_and_time(self) -> dict[str, Any]:
        """Runs the tests and the timings. Returns what failed, and the settings for training in the time left."""
        started, workers = time.monotonic(), 0 if self.rehearse else min(TEST_WORKERS, cpu_count() // 2)
        pytest = [sys.executable, "-m", "pytest", "-q", f"-n{workers}", f"--junitxml={self.out}/tests.xml"]
        with subprocess.Popen([*pytest, CUDA_TESTS]) as tests:
            # Compiling takes minutes and leaves the GPU idle, so it is done beside the tests.
            self.timed_run("compiling", COMPILED, {"trainer.max_steps": 4})
        speeds = self.speeds()
        failed = ["the CUDA tests"] * bool(tests.returncode) + [name for name in MODELS if name not in speeds]
        device = "the CPU, as a rehearsal" if self.rehearse else f"one {torch.cuda.get_device_name()}"
        items: list[Any] = [speed_table("training_speed", speeds)] if speeds else []
        section = Section(f"Training on {device}", [*items, f"Failed: {', '.join(failed) or 'nothing'}."])
        write_document("pfnbench on a GPU", [section], self.out, LoggerSettings("csv"), self.out.name)

        rate = {name: speeds.get(name, {}).get("tables a second", 0) for name in (COMPILED, UNCOMPILED)}
        left = max(FEWEST_MINUTES, self.minutes - (time.monotonic() - started) / 60 - SPARE_MINUTES)
        training = {"trainer.max_minutes": round(left, 2), "trainer.compile": bool(rate[COMPILED] > rate[UNCOMPILED])}
        return {"minutes": self.minutes, "failed": failed, "training": training}

    def run(self) -> list[str]:
        """Returns what failed."""
        path = self.out / "job.json"
        if not path.exists():
            write_json(path, self.test_and_time())
        job = read_json(path, "Delete it to run the tests and timings again.")
        if job["minutes"] != self.minutes:
            raise ValueError(f"{self.out} holds a job of {job['minutes']:g} minutes. Choose another out.")
        weights = train(self.settings("two_stream_full", FULL | job["training"] | {"init": self.init}))
        log.info("%s holds %.1f MB of weights.", weights, weights.stat().st_size / 1e6)
        return job["failed"] + ["the limit on the weights' size"] * (weights.stat().st_size > MOST_WEIGHT_BYTES)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pfnbench.studies.gpu_job", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu"))
    parser.add_argument("--minutes", type=float, default=30, help="for the whole job")
    parser.add_argument("--init", help="weights of an earlier job, to train further")
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with two steps a run")
    job = Job(**vars(parser.parse_args()))
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pfnbench").setLevel(logging.INFO)
    try:
        if not (job.rehearse or torch.cuda.is_available()):
            raise ValueError("PyTorch finds no CUDA here. `make gpu-rehearsal` takes the same steps on the CPU.")
        if not CUDA_TESTS.is_file():
            raise ValueError(f"There is no {CUDA_TESTS}. Run this in a clone of pfnbench.")
        prepare(job.settings("two_stream_full", FULL | {"init": job.init}))  # a wrong --init should not wait
        failed = job.run()
    except (ValueError, FileNotFoundError) as error:
        sys.exit(str(error))
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
