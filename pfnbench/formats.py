"""The rule that every stored file follows: a release opens all versions up to its own, and refuses later ones."""

from pathlib import Path


def check_version(file: Path | str, version: int, newest: int) -> None:
    if version > newest:
        raise ValueError(f"{file} has format version {version}, newer than this release's {newest}. Upgrade pfnbench.")
