"""`pfnbench predict`: its arguments. Heavy imports wait until it runs."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("train", type=Path, help="rows with the target")
    parser.add_argument("test", type=Path, help="rows to predict; columns are matched by name")
    parser.add_argument("--target", required=True, help="the column to predict")
    parser.add_argument("--out", type=Path, default=Path("predictions.csv"), help="CSV, or Parquet by its suffix")
    parser.add_argument("--model", default="kernel", help="a shipped model's name, or a run's folder")
    parser.add_argument("--kind", choices=["classification", "regression"], help="by default, told from the target")
    parser.add_argument("--quantiles", type=float, nargs="+", default=[0.05, 0.5, 0.95], metavar="Q")
    parser.add_argument("--categorical", action="append", default=[], metavar="COLUMN", help="read it as categories")
    parser.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', where a file leaves it open")


def run(options: argparse.Namespace) -> None:
    from pfnbench.estimators.files import predict_file

    predict_file(
        options.train,
        options.test,
        options.target,
        options.out,
        options.model,
        options.kind,
        options.quantiles,
        options.categorical,
        options.decimal,
    )
