"""What made a result: versions, hardware and commit."""

import json
import os
import platform
import shutil
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

PACKAGES = {
    *("pfnbench", "torch", "lightning", "hydra-core", "gpytorch", "numpy", "pandas", "scipy", "scikit-learn"),
    *("xgboost", "xgboost-cpu", "catboost", "lightgbm", "pandapower", "openml", "tabpfn", "tabicl"),
    *("pytabkit", "xrfm", "lightsim2grid"),
}


def _git(checkout: Path, *arguments: str) -> str:
    command = ["git", "-C", str(checkout), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def _commit() -> str | None:
    """Of the checkout that holds this package, or else the one it was installed from.

    It ends in `-dirty` if the package's files differ from that commit. Results and docs do not count.
    """
    checkout = Path(__file__).parents[2]
    if (checkout / ".git").exists() and shutil.which("git"):
        commit = _git(checkout, "rev-parse", "--short=12", "HEAD")
        changed = _git(checkout, "status", "--porcelain", "--", "pfnbench", "conf", "experiments")
        return commit + "-dirty" * bool(changed) if commit else None
    source = json.loads(metadata.distribution("pfnbench").read_text("direct_url.json") or "{}")
    return source.get("vcs_info", {}).get("commit_id")


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    names = [line for line in details.read_text().splitlines() if "model name" in line] if details.exists() else []
    return names[0].partition(":")[2].strip() if names else platform.processor()


@cache
def _versions() -> dict[str, str]:
    installed = {package.name.lower().replace("_", "-"): package.version for package in metadata.distributions()}
    return {name: installed[name] for name in sorted(PACKAGES & set(installed))}


def provenance() -> dict[str, Any]:
    import torch

    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return {
        "commit": _commit(),
        "hardware": {"processor": _processor(), "cores": os.cpu_count(), "gpus": gpus, "system": platform.system()},
        "versions": {"python": platform.python_version()} | _versions(),
    }
