"""The prior contract, and the shapes that every prior and model share.

Tensors are [tables, rows, columns]. A missing cell is NaN, a category is its integer code, and a class label is
its index, in a single column of y.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from operator import itemgetter
from typing import Any, Literal, Protocol, Self

import torch
from torch import Tensor


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy to a GPU is queued, so the host does not wait for the work that is already there."""
    return tensor.to(device, non_blocking=device.type == "cuda")


class TensorFields:
    """A dataclass whose tensors move together, with those of the dataclasses inside it."""

    def _map(self: Any, function: Callable[[Tensor], Tensor]) -> Any:
        changed = {}
        for item in fields(self):
            if isinstance(value := getattr(self, item.name), Tensor | TensorFields):
                changed[item.name] = function(value) if isinstance(value, Tensor) else value._map(function)
        return replace(self, **changed)

    def to(self, device: torch.device | str) -> Self:
        return self._map(lambda tensor: to_device(tensor, torch.device(device)))

    def pin_memory(self) -> Self:
        """The DataLoader calls this for a GPU."""
        return self._map(lambda tensor: tensor.contiguous().pin_memory())


@dataclass(frozen=True)
class Context(TensorFields):
    """The labelled rows that a model conditions on.

    Attributes:
        x: [tables, rows, features], with NaN for a gap and integer codes for categories.
        y: [tables, rows, outputs]; or class indices, [tables, rows, 1].
        classes: How many there are; 0 for regression.
        categorical: Which columns hold categories, [tables, features]. None by default.
        weight: A positive weight for each row, [tables, rows]. They are equal by default.

    Example:
        Context(x=torch.rand(1, 50, 3), y=torch.randn(1, 50, 1))
    """

    x: Tensor
    y: Tensor
    classes: int = 0
    categorical: Tensor | None = None
    weight: Tensor | None = None

    def categorical_mask(self) -> Tensor:
        if self.categorical is not None:
            return self.categorical
        return torch.zeros_like(self.x[:, 0], dtype=torch.bool)

    def row_weights(self) -> Tensor:
        return torch.ones_like(self.x[..., 0]) if self.weight is None else self.weight


@dataclass(frozen=True)
class Batch(TensorFields):
    """Tables of one shape and one kind of task, each split into a context and queries.

    Attributes:
        x_query: [tables, queries, features].
        y_query: [tables, queries, outputs].
        exact_mean, exact_std: Of the posterior, shaped like `y_query`, where the prior knows it in closed form.

    Example:
        Batch.split(x=torch.rand(8, 150, 3), y=torch.randn(8, 150, 1), rows=100)
    """

    context: Context
    x_query: Tensor
    y_query: Tensor
    exact_mean: Tensor | None = None
    exact_std: Tensor | None = None

    @classmethod
    def split(cls, x: Tensor, y: Tensor, rows: int, classes: int = 0, categorical: Tensor | None = None) -> "Batch":
        """The first `rows` rows become the context, and the rest the queries."""
        return cls(Context(x[:, :rows], y[:, :rows], classes, categorical), x[:, rows:], y[:, rows:])

    @property
    def tables(self) -> int:
        return len(self.x_query)


@dataclass(frozen=True)
class MixedBatch(TensorFields):
    """Tables of one shape, each with its own kind of task.

    `classes` [tables] is 0 where y holds numbers. `batch.context.classes` is the largest of them.

    Example:
        batches = BatchedSCMPrior().sample_mixed(generator_for(0)).by_kind()
    """

    batch: Batch
    classes: Tensor

    @property
    def tables(self) -> int:
        return self.batch.tables

    def by_kind(self) -> list[Batch]:
        """The same tables, as one ordinary batch for each number of classes."""
        batches = []
        for classes in self.classes.unique().tolist():
            chosen = self.batch._map(itemgetter(self.classes == classes))
            batches.append(replace(chosen, context=replace(chosen.context, classes=classes)))
        return batches


@dataclass(frozen=True)
class Domain:
    """The tables that a prior makes, and so those that a model trained on it accepts.

    With `scaling="context"` each table is standardised by its own context, and may be narrower than `features`.
    With `"fixed"` the scale carries information: x lies in the unit cube, y is of size `y_scale`, and the width is
    exactly `features`. `max_classes` is 0 for a prior that only regresses, and `missing` says whether x has gaps.

    Example:
        Domain(features=100, max_classes=10, missing=True)
    """

    features: int
    regression: bool = True
    max_classes: int = 0
    scaling: Literal["fixed", "context"] = "context"
    y_scale: float = 1.0
    missing: bool = False

    @property
    def kinds(self) -> list[str]:
        return ["classification"] * (self.max_classes > 0) + ["regression"] * self.regression


class Prior(Protocol):
    """A source of training tables: `sample` draws a `Batch`, and `domain` says which tables it can hold.

    It takes all its randomness from the generator, which lies on the CPU.

    Training uses two further abilities where a prior has them. If `sample` also takes a `device`, it is given the one
    that trains. A method `sample_mixed(generator, progress)`, which returns a `MixedBatch`, is used instead of
    `sample`; `progress` is the share of the run's budget that is spent.

    Example:
        batch = GPPrior(features=2).sample(generator_for(0))
    """

    @property
    def domain(self) -> Domain: ...

    def sample(self, generator: torch.Generator) -> Batch: ...


def derive_seed(*key: int | str) -> int:
    """A seed that depends on the key alone; neighbouring keys give unrelated streams."""
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:7], "little")


def generator_for(*key: int | str) -> torch.Generator:
    """A CPU generator for the key. `manual_seed` keeps 32 bits, so further bits choose a place in its stream.

    Example:
        batch = prior.sample(generator_for("my experiment", 3))
    """
    seed = derive_seed(*key)
    generator = torch.Generator().manual_seed(seed)
    torch.rand(1 + (seed >> 32) % 1024, generator=generator)
    return generator
