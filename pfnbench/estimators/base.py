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

from pfnbench.estimators.importance import sensitivities
from pfnbench.estimators.networks import own_network
from pfnbench.estimators.scale import suited_domain
from pfnbench.models import PFN
from pfnbench.priors import Context
from pfnbench.tables.encoding import TableEncoder
from pfnbench.tables.frames import as_frame, check_same_order
from pfnbench.tables.schema import ColumnTypes, Schema

# Relative to the heaviest row. A lighter one would only make the solve's noise overflow.
LIGHTEST_WEIGHT = 1e-8


def refusal(model: PFN, kind: str, rows: int, features: int, classes: int, outputs: int = 1) -> str | None:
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
        (rows * classes, model.max_rows_by_classes, "rows times classes", "Merge rare classes, or fit on fewer rows."),
        (rows * outputs, model.max_rows_by_outputs, "rows times outputs", "Fit a few outputs at a time."),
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

    def _check_weights(self, sample_weight: Any, y: np.ndarray) -> np.ndarray:
        """Relative to the largest."""
        if sample_weight is None:
            return np.ones(len(y))
        if np.ndim(np.asarray(sample_weight)) == 0:
            sample_weight = np.full(len(y), sample_weight)
        weight = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
        if weight.shape != (len(y),):
            raise ValueError(f"sample_weight needs one number for each of {len(y)} rows; its shape is {weight.shape}.")
        if weight.min() < 0 or not weight.any():
            raise ValueError("Weights must not be negative, and sample_weight must contain a non-zero number.")
        return weight / weight.max()

    def _condition(self, X: Any, y: np.ndarray, classes: int, weight: np.ndarray) -> None:
        """Rows of weight zero are left out."""
        self.__dict__.pop("context_", None)
        X = self._check_table(X, reset=True)
        check_consistent_length(X, y)
        kept = weight > 0
        if not kept.all():
            X, y, weight = X[kept], y[kept], weight[kept]
        if len(y) < 2:
            raise ValueError("The table has 1 sample; a prediction with any spread needs at least two.")
        network, kind = own_network(self.model), "classification" if classes else "regression"
        if reason := refusal(network, kind, len(y), X.shape[1], classes, outputs=y[0].size):
            raise ValueError(reason)
        even = np.allclose(weight, weight[0], atol=0)
        if not (even or network.takes_weights):
            raise ValueError("This model takes no weights but 0 for a row, or one for each class. Use model='kernel'.")
        self.network_ = network
        self.encoder_ = TableEncoder(self.column_types, min(network.max_features, network.max_cells // len(y)))
        x, y = torch.tensor(self.encoder_.fit_transform(X, y)), np.array(y, order="C")
        categorical = torch.tensor(self.encoder_.categorical_)
        context = Context(
            x=x[None],
            y=torch.tensor(y, dtype=torch.float64).reshape(1, len(y), -1),
            classes=classes,
            categorical=categorical[None],
            weight=None if even else torch.tensor(weight[None]).clamp(min=LIGHTEST_WEIGHT),
        )
        self.network_.domain = suited_domain(self.network_, context)
        self._encoded = {"state": self._encode(context)}
        self.context_ = context

    def _encode(self, context: Context) -> Any:
        device = torch.device(
            ("cuda" if torch.cuda.is_available() else "cpu") if self.device == "auto" else self.device
        )
        if next(self.network_.parameters()).device != device:
            self.network_.to(device)
        with (
            torch.inference_mode(self.network_.inference_mode),
            torch.no_grad(),
            torch.autocast(device.type, enabled=False),
        ):
            return self.network_.encode(context.to(device))

    @property
    def feature_importances_(self) -> np.ndarray:
        """[columns of X]: each column's share in the variation of the predictions, computed on first use.

        It is the column's total Sobol index on the training rows, and the shares sum to 1. It says what the model
        uses, not what causes y, and correlated columns split their share.
        """
        check_is_fitted(self)
        if "importances" not in self._encoded:
            self._encoded["importances"] = sensitivities(
                lambda x: self._answer_encoded(x, lambda prediction, _: self._point_predictions(prediction)),
                self.context_.x[0],
                torch.tensor(self.encoder_.source_columns_),
                self.n_features_in_,
            )
        return self._encoded["importances"].copy()

    def _point_predictions(self, prediction: Any) -> Tensor:
        """[1, queries, values], on a scale on which the values' changes can be added."""
        raise NotImplementedError

    def _answer(self, X: Any, read: Callable[[Any, slice], Tensor]) -> np.ndarray:
        """`read` takes a chunk's distribution and its place among the queries, and gives a tensor [1, queries, ...]."""
        check_is_fitted(self)
        return self._answer_encoded(torch.tensor(self.encoder_.transform(self._check_table(X, reset=False))), read)

    @torch.no_grad()
    def _answer_encoded(self, x: Tensor, read: Callable[[Any, slice], Tensor]) -> np.ndarray:
        if "state" not in self._encoded:
            self._encoded["state"] = self._encode(self.context_)
        x = x[None].to(next(self.network_.parameters()).device)
        size = self.network_.queries_at_once(self.context_)
        chunks = (slice(start, start + size) for start in range(0, x.shape[1], size))
        with torch.autocast(x.device.type, enabled=False):
            answers = torch.cat(
                [read(self.network_.answer(self._encoded["state"], x[:, chunk]), chunk)[0] for chunk in chunks]
            )
        if answers.isnan().any():
            raise FloatingPointError("The model gave NaN for this table.")
        return answers.double().cpu().numpy()
