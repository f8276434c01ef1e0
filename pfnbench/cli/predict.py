"""`pfnbench predict`: its arguments. Heavy imports wait until it runs."""

import argparse
from pathlib import Path


def _named_type(text: str) -> tuple[str, str]:
    column, equals, column_type = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write COLUMN=TYPE, as in zip=category; got {text!r}")
    return column, column_type


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("train", type=Path, help="rows with the target: CSV (also compressed), Parquet, Excel or ARFF")
    add("test", type=Path, help="rows to predict, in any of those formats; columns are matched by name")
    add("--target", required=True, help="the column to predict")
    add("--out", type=Path, default=Path("predictions.csv"), help="written in its suffix's format")
    add(
        "--copy", action="append", default=[], metavar="COLUMN", help="copy a test column, such as an id, to the output"
    )
    add("--model", default="kernel", help="a shipped model's name, or a run's folder")
    add("--kind", choices=["classification", "regression"], help="by default, told from the target")
    add("--quantiles", type=float, nargs="+", default=[0.05, 0.5, 0.95], metavar="Q")
    add(
        "--type",
        type=_named_type,
        action="append",
        default=[],
        metavar="COLUMN=TYPE",
        help="overrule a column: number, category, ordered:S,M,L, date, date:day-first, duration, text or ignore",
    )
    add("--categorical", action="append", default=[], metavar="COLUMN", help="short for --type COLUMN=category")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', where a file leaves it open")
    add("--encoding", default="utf-8", help="of text files, such as cp1252; by default UTF-8")


def run(options: argparse.Namespace) -> None:
    from pfnbench.estimators.files import predict_file
    from pfnbench.tables.targets import Reading

    reading = Reading(
        dict.fromkeys(options.categorical, "category") | dict(options.type), options.decimal, options.encoding
    )
    files = (options.train, options.test, options.target, options.out)
    predict_file(*files, options.model, options.kind, options.quantiles, reading, options.copy)
