"""`pfnbench data`: writes a suite, with its folds, as a folder. Heavy imports wait until it runs."""

import argparse
import logging
from pathlib import Path

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", help="such as tabpfn_paper, tabarena, amlb, ctr23 or bundled")
    parser.add_argument(
        "settings", nargs="*", metavar="SETTING", help="the suite's, such as suite.max_rows=2000, or seed or splits"
    )
    parser.add_argument("--out", type=Path, required=True, help="a new folder, for data=, suite.mirror or suite.path")


def run(options: argparse.Namespace) -> None:
    from pfnbench.cli.overrides import suite_of
    from pfnbench.tasks.manifest import check_unused, write_folder

    for setting in options.settings:
        if not setting.lstrip("+").startswith(("suite.", "seed=", "splits=", "prior@suite.")):
            raise ValueError(f"{setting} is not a setting of a suite. Those are suite.*, seed and splits.")
    folder = options.out.expanduser()
    check_unused(folder)
    suite = suite_of([f"suite={options.suite}", *options.settings])
    for note in suite.notes:
        log.warning(note)
    write_folder(suite, folder)
    log.info("Wrote %d tables, with their folds, to %s", len(suite.tasks), folder)
