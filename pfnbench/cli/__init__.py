"""The `pfnbench` command. Each subcommand composes its settings and makes one call; imports wait until then."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from pfnbench.cli import data, predict
from pfnbench.cli.errors import short_errors
from pfnbench.cli.help import HYDRA_COMMANDS, describe


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pfnbench",
        description="Train prior-data fitted networks, and compare them with tuned baselines.",
        epilog="`pfnbench COMMAND --help` lists a command's settings, with examples.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, _) in HYDRA_COMMANDS.items():
        commands.add_parser(name, help=summary)

    report = commands.add_parser("report", help="rebuild, regroup or merge the reports of evaluations")
    report.add_argument("runs", nargs="+", type=Path, help="folders that hold a scores.csv")
    report.add_argument("--out", type=Path, help="where the report goes; by default, the only run's folder")
    report.add_argument("--group-by", default="", metavar="A,B", help="training settings, such as backbone,attention")
    report.add_argument(
        "--pool", default="", metavar="A,B", help="the methods to normalise over; by default all but mean"
    )
    report.add_argument("--published", action="store_true", help="show the TabPFN paper's scores beside ours")
    report.add_argument("--logger", choices=["wandb", "csv"], default="wandb")
    report.add_argument("--online", action="store_true", help="send the W&B run to the server")

    predict.add_arguments(commands.add_parser("predict", help="predict a column of a CSV, Parquet, Excel or ARFF file"))
    data.add_arguments(commands.add_parser("data", help="write a suite, with its folds, to a folder"))
    return parser


def _run(arguments: list[str]) -> None:
    if arguments and arguments[0] in HYDRA_COMMANDS:
        if {"-h", "--help"} & set(arguments):
            print(describe(arguments[0]))
            return
        from pfnbench.cli.overrides import run_with_hydra

        run_with_hydra(arguments[0], arguments[1:])
        return
    options = vars(_parser().parse_args(arguments))
    if command := {"predict": predict, "data": data}.get(options.pop("command")):
        command.run(argparse.Namespace(**options))
        return
    from pfnbench.report import report
    from pfnbench.runs.config import compose_config

    if len(options["runs"]) > 1 and not options["out"]:
        raise ValueError("To merge several runs, name a folder for the report with --out.")
    online = ["logger.mode=online"] if options["online"] else []
    logger = compose_config("evaluate", [f"logger={options['logger']}", *online])["logger"]
    group_by, pool = ([name.strip() for name in options[key].split(",") if name] for key in ("group_by", "pool"))
    report(options["runs"], options["out"], logger, group_by, pool, options["published"])


def main(arguments: Sequence[str] | None = None) -> None:
    log = logging.getLogger("pfnbench")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        with short_errors():
            _run(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        log.warning("Interrupted. The same command, with the same out, carries on.")
        sys.exit(130)
