"""What the two estimators share: loading, limits, and chunked queries against a context that is encoded once."""

import copy
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data
from torch import Tensor

from pfnbench.models import PFN, load_model
from pfnbench.priors import Context
from pfnbench.tables.encoding import TableEncoder
from pfnbench.tables.frames import as_frame, check_same_order
from pfnbench.tables.schema import ColumnTypes, Schema

# Queries are answered in chunks of about this many query-context pairs, or cells.
CHUNK_PAIRS = 2_000_000
CHUNK_CELLS = 50_000


def refusal(model: PFN, kind: str, rows: int, features: int, classes: int) -> str | None:
    """Why the model cannot take such a table, and the way round; None if it can."""
    if kind not in model.domain.kinds:
        return f"This model was not trained for {kind}. Use model='kernel'."
    if (
        model.domain.scaling == "fixed"
        and features != model.domain.features
        and model.max_features == model.domain.features
    ):
        return f"This model was trained on exactly {model.domain.features} features, but the table has {features}."
    limits = (
        (rows, model.max_rows, "training rows", "Fit on a random sample of the rows, or average several such fits."),
        (features, model.max_features, "features", "Select or combine features first."),
        (rows * features, model.max_cells, "training cells", "Fit on fewer rows or features."),
        (classes, model.max_classes, "classes", "Use model='kernel', which has no limit on classes."),
    )
    for size, limit, unit, remedy in limits:
        if limit is not None and size > limit:
            return f"The table has {size:,} {unit}, past this model's limit of {limit:,}. {remedy}"
    return None


class PFNEstimator(BaseEstimator):
    def __init__(
        self, model: str | Path | PFN = "kernel", device: str = "auto", column_types: ColumnTypes | None = None
    ) -> None:
        self.model = model
        self.device = device
        self.column_types = column_types

    @property
    def schema_(self) -> Schema:
        """What each column was taken for at `fit`. Print it, or call its `to_frame`."""
        return self.encoder_.schema_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "context_")

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the weights and the context, but not the solve, which can be gigabytes."""
        state = dict(super().__getstate__())
        if "network_" in state:
            state |= {"network_": copy.deepcopy(self.network_).cpu(), "_encoded": {}}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "column_types" not in state and "feature_names_in_" in state and "encoder_" in state:
            # In format 1 the encoder did not know its columns' names.
            encoder = state["encoder_"]
            encoder.schema_ = replace(encoder.schema_, names=tuple(state["feature_names_in_"]))
        super().__setstate__({"column_types": None} | state)

    def _check_table(self, X: Any, reset: bool) -> Any:
        """A pandas frame or an array; a sparse matrix stays sparse until its size has been checked."""
        frame = as_frame(X)
        if frame is None:
            # NumPy would turn a list's numbers into strings if any of its cells were one.
            table = np.array(X, dtype=object) if isinstance(X, list) else X
            X = check_array(table, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=self)
        elif 0 in frame.shape:
            raise ValueError(f"The table is empty: its shape is {frame.shape}.")
        X = validate_data(self, X if frame is None else frame, reset=reset, skip_check_array=True)
        if frame is not None and not reset:
            check_same_order(frame, self.schema_.names)
        return X

    def _check_target(self, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = np.asarray(y)
        if pd.isna(y).any():
            raise ValueError(f"Input y contains NaN: {pd.isna(y).sum()} targets are missing. Leave those rows out.")
        return y

    def _condition(self, X: Any, y: np.ndarray, classes: int) -> None:
        self.__dict__.pop("context_", None)
        X = self._check_table(X, reset=True)
        check_consistent_length(X, y)
        if len(y) < 2:
            raise ValueError("The table has 1 sample; a prediction with any spread needs at least two.")
        network = copy.deepcopy(self.model).eval() if isinstance(self.model, PFN) else load_model(self.model)
        if reason := refusal(network, "classification" if classes else "regression", len(y), X.shape[1], classes):
            raise ValueError(reason)
        self.network_ = network.to(network.inference_dtype)
        self.encoder_ = TableEncoder(self.column_types, min(network.max_features, network.max_cells // len(y)))
        x, y = torch.tensor(self.encoder_.fit_transform(X, y)), np.array(y, order="C")
        categorical = torch.tensor(self.encoder_.categorical_)
        context = Context(
            x[None], torch.tensor(y, dtype=torch.float64).reshape(1, len(x), -1), classes, categorical[None]
        )
        self._encoded = {"state": self._encode(context)}
        self.context_ = context

    def _encode(self, context: Context) -> Any:
        device = torch.device(
            ("cuda" if torch.cuda.is_available() else "cpu") if self.device == "auto" else self.device
        )
        self.network_.to(device)
        with torch.inference_mode(self.network_.inference_mode), torch.no_grad():
            return self.network_.encode(context.to(device))

    @torch.no_grad()
    def _answer(self, X: Any, read: Callable[[Any, slice], Tensor]) -> np.ndarray:
        """`read` takes a chunk's distribution and its place among the queries, and gives a tensor [1, queries, ...]."""
        check_is_fitted(self)
        x = torch.tensor(self.encoder_.transform(self._check_table(X, reset=False)))[None]
        if not self._encoded:
            self._encoded["state"] = self._encode(self.context_)
        x = x.to(next(self.network_.parameters()).device)
        _, rows, outputs = self.context_.y.shape
        size = max(64, min(CHUNK_PAIRS // rows, CHUNK_CELLS // max(x.shape[-1], outputs, self.context_.classes)))
        chunks = (slice(start, start + size) for start in range(0, x.shape[1], size))
        answers = torch.cat(
            [read(self.network_.answer(self._encoded["state"], x[:, chunk]), chunk)[0] for chunk in chunks]
        )
        if answers.isnan().any():
            raise FloatingPointError("The model gave NaN for this table.")
        return answers.double().cpu().numpy()
