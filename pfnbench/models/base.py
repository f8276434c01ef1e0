"""The model contract: encode a context once, then answer any number of queries."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from pfnbench.models.distributions import Classes, Density, Predictive
from pfnbench.priors.base import Context, Domain

# Queries are answered in batches of about this many query-context pairs, or cells.
BATCH_PAIRS = 2_000_000
BATCH_CELLS = 50_000


class PFN(nn.Module, ABC):
    """The base of every model. It takes raw values, and does its own scaling.

    A subclass writes `encode`, which takes a `Context`, and `answer`, which takes that result and the queries' x,
    [tables, queries, features]. It returns class logits or a density, shaped [tables, queries, outputs].

    Args:
        domain: The tables that the model's prior makes.

    Example:
        state = model.encode(batch.context)
        log_density = model.answer(state, batch.x_query).log_prob(batch.y_query)
    """

    max_rows = 20_000
    max_cells = 10_000_000
    max_rows_by_classes: int | None = None
    max_rows_by_outputs: int | None = None
    # In float64 a query's answer is the same, to many digits, whatever batch it comes in.
    inference_dtype = torch.float64
    inference_mode = False  # whether estimators may encode under `torch.inference_mode`, which is faster
    takes_weights = False  # whether `encode` heeds the context's row weights
    takes_mixed_batches = False  # whether it has `forward_mixed`; otherwise training splits such a batch by kind
    takes_autocast = False  # whether it can train with trainer.precision=bf16-mixed

    def __init__(self, domain: Domain) -> None:
        super().__init__()
        self.domain = domain

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    @property
    def max_features(self) -> int:
        return self.domain.features

    @property
    def max_classes(self) -> int | None:
        return self.domain.max_classes

    def queries_at_once(self, context: Context) -> int:
        """How many queries an estimator gives to one call of `answer`."""
        _, rows, features = context.x.shape
        return max(64, min(BATCH_PAIRS // rows, BATCH_CELLS // max(features, context.y.shape[-1], context.classes)))

    @abstractmethod
    def encode(self, context: Context) -> Any:
        """Everything that answering needs to know of the context."""

    @abstractmethod
    def answer(self, state: Any, x: Tensor) -> Predictive:
        """A distribution for each query, independent of the other queries."""

    def forward(self, context: Context, x: Tensor) -> Predictive:
        return self.answer(self.encode(context), x)

    def forward_mixed(self, context: Context, classes: Tensor, x: Tensor) -> tuple[Classes, Density]:
        """Both kinds of answer, for tables that each have their own `classes` [tables]. Each table uses one of them."""
        raise NotImplementedError

    def compilable(self) -> list[tuple[nn.Module, str]]:
        """The methods that `trainer.compile` compiles, each as a module and a name. None may read a tensor's values."""
        return []


def full_precision(like: Tensor) -> torch.autocast:
    """Switches autocast off on that tensor's device, for steps that bfloat16's three digits would spoil."""
    return torch.autocast(like.device.type, enabled=False)


def norm(tokens: Tensor) -> Tensor:
    """A layer norm without weights."""
    return nn.functional.layer_norm(tokens, tokens.shape[-1:])


def mlp(inputs: int, hidden: int, outputs: int, output_gain: float = 1.0) -> nn.Sequential:
    """A small `output_gain` starts the network near zero, so that it begins as a correction."""
    last = nn.Linear(hidden, outputs)
    last.weight.data *= output_gain
    last.bias.data *= output_gain
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), last)
