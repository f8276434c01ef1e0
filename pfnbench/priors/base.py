"""The prior contract, and the shapes that every prior and model share.

Tensors are [tables, rows, columns]. A missing cell is NaN, a category is its integer code, and a class label is
its index, in a single column of y.
"""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import torch
from torch import Tensor


def _tensors_on(device: torch.device, holder: object) -> dict[str, Any]:
    return {name: value.to(device) for name, value in vars(holder).items() if isinstance(value, Tensor)}


@dataclass(frozen=True)
class Context:
    """The labelled rows that a model conditions on. `classes` is 0 for regression."""

    x: Tensor
    y: Tensor
    classes: int = 0
    categorical: Tensor | None = None  # bool [tables, columns]
    weight: Tensor | None = None  # positive [tables, rows]

    def to(self, device: torch.device) -> "Context":
        return replace(self, **_tensors_on(device, self))

    def categorical_mask(self) -> Tensor:
        if self.categorical is not None:
            return self.categorical
        return torch.zeros_like(self.x[:, 0], dtype=torch.bool)

    def row_weights(self) -> Tensor:
        return torch.ones_like(self.x[..., 0]) if self.weight is None else self.weight


@dataclass(frozen=True)
class Batch:
    """Tables of one shape. Priors with a closed-form posterior add its mean and standard deviation."""

    context: Context
    x_query: Tensor
    y_query: Tensor
    exact_mean: Tensor | None = None
    exact_std: Tensor | None = None

    @classmethod
    def split(cls, x: Tensor, y: Tensor, rows: int, classes: int = 0, categorical: Tensor | None = None) -> "Batch":
        """The first `rows` rows become the context, and the rest the queries."""
        return cls(Context(x[:, :rows], y[:, :rows], classes, categorical), x[:, rows:], y[:, rows:])

    def to(self, device: torch.device) -> "Batch":
        return replace(self, context=self.context.to(device), **_tensors_on(device, self))


@dataclass(frozen=True)
class Domain:
    """The tables that a prior makes, and so those that a model trained on it accepts.

    With `scaling="context"` each table is standardised by its own context, and may be narrower than `features`.
    With `"fixed"` the scale carries information: x lies in the unit cube, y is of size `y_scale`, and the width is
    exactly `features`.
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
    @property
    def domain(self) -> Domain: ...

    def sample(self, generator: torch.Generator) -> Batch: ...


def derive_seed(*key: int | str) -> int:
    """A seed that depends on the key alone; neighbouring keys give unrelated streams."""
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:7], "little")


def generator_for(*key: int | str) -> torch.Generator:
    """A CPU generator for the key. `manual_seed` keeps 32 bits, so further bits choose a place in its stream."""
    seed = derive_seed(*key)
    generator = torch.Generator().manual_seed(seed)
    torch.rand(1 + (seed >> 32) % 1024, generator=generator)
    return generator
