"""The arguments of `pfnbench report`."""

import argparse
import re
from pathlib import Path

from pfnbench.report import ReportSettings, report
from pfnbench.settings.base import LoggerSettings

LISTS = {
    "--group-by": ("group_by", "SETTING", "training settings, such as backbone,attention; seeds become repeats"),
    "--metric": ("metrics", "METRIC", "such as crps or 'coverage(level=0.5)'; the first that suits a task ranks"),
    "--pool": ("pool", "METHOD", "the methods to compare and normalise over; by default all but mean"),
    "--blend": ("blends", "A+B", "add the average of two methods' stored predictions"),
    "--drop": ("drop", "METHOD", "leave these methods out"),
    "--replace": ("replace", "METHOD", "take these methods only from the last run that has them"),
    "--plugins": ("plugins", "MODULE", "your modules that register metrics"),
}


def _names(text: str) -> list[str]:
    """Split at the commas outside brackets."""
    return [name.strip() for name in re.split(r",(?![^()]*\))", text) if name.strip()]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, help="folders of evaluations, or a study's folder")
    parser.add_argument("--out", type=Path, help="where the report goes; by default, the only run's folder")
    parser.add_argument("--reference", metavar="METHOD", help="test every other method against this one")
    for flag, (name, item, summary) in LISTS.items():
        parser.add_argument(
            flag, dest=name, type=_names, action="extend", default=[], metavar=f"{item},...", help=summary
        )
    parser.add_argument(
        "--label", nargs=2, action="append", default=[], metavar=("NAME", "LABEL"), help="rename a method or a metric"
    )
    parser.add_argument("--published", action="store_true", help="add TabArena's or the TabPFN paper's scores")
    parser.add_argument("--logger", choices=["wandb", "csv"], default="wandb", help="csv does without W&B")
    parser.add_argument("--online", action="store_true", help="send the W&B runs to the server")


def run(options: argparse.Namespace) -> None:
    report(
        ReportSettings(
            options.runs,
            options.out,
            reference=options.reference,
            labels=dict(options.label),
            published=options.published,
            logger=LoggerSettings(options.logger, "online" if options.online else None),
            **{name: getattr(options, name) for name, _, _ in LISTS.values()},
        )
    )
