"""The `pfnbench` command. Each subcommand fills its settings and makes one call; heavy imports wait until then."""

import argparse
import logging
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pfnbench.cli import data, predict, report
from pfnbench.cli.errors import short_errors
from pfnbench.cli.help import CONFIGURED, describe

# The commands that take ordinary arguments.
PLAIN = {
    "report": (report, "rebuild, regroup or merge the reports of evaluations and studies"),
    "predict": (predict, "predict a column of a CSV, Parquet, Excel or ARFF file"),
    "data": (data, "write a suite, with its folds, to a folder"),
}
CARRY_ON = "The same command, with the same out, carries on."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pfnbench",
        description="Train prior-data fitted networks, and compare them with tuned baselines.",
        epilog="`pfnbench COMMAND --help` lists a command's settings, with examples.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in CONFIGURED.items():
        commands.add_parser(name, help=command.summary)
    for name, (module, summary) in PLAIN.items():
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    return parser


def _run(arguments: list[str]) -> None:
    if not arguments or arguments[0] not in CONFIGURED:
        options = _parser().parse_args(arguments)
        PLAIN[options.command][0].run(options)
    elif {"-h", "--help"} & set(arguments):
        print(describe(arguments[0]))
    else:
        from pfnbench.cli.jobs import run_command

        run_command(arguments[0], arguments[1:])


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends the process on the spot, before scores.csv is written or a W&B run is closed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def main(arguments: Sequence[str] | None = None) -> None:
    log = logging.getLogger("pfnbench")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        with _unwinding_on_sigterm(), short_errors():
            _run(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        log.warning("Interrupted. %s", CARRY_ON)
        sys.exit(128 + signal.SIGINT)
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGTERM:
            log.warning("Terminated. %s", CARRY_ON)
        raise
