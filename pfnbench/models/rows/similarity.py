"""How alike two rows are. Queries, keys and values are [tables, heads, rows, channels]."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.models.registry import SIMILARITIES

POWERS = (1, 2, 4, 8)


class Similarity(ABC):
    @abstractmethod
    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """The mean of the values, under weights that sum to one for each query."""

    @abstractmethod
    def weigh(self, queries: Tensor, keys: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensor]:
        """The product with the unnormalised weights, a positive-definite kernel; and each query's sums of their
        `POWERS`, which say how much of the context is near."""

    def product(self, queries: Tensor, keys: Tensor) -> Callable[[Tensor], Tensor]:
        """The first half of `weigh`."""
        return self.weigh(queries, keys)[0]


def _weighted_sums(weights: Tensor, values: Tensor) -> Tensor:
    return (values.mT @ weights).mT


def _widened(tensor: Tensor, width: int) -> Tensor:
    return tensor if tensor.shape[-1] == width else functional.pad(tensor, (0, width - tensor.shape[-1]))


class Exponential(Similarity):
    @abstractmethod
    def lift(self, queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Vectors whose dot product is the log weight."""

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        shrink = queries.shape[-1] ** -0.25
        queries, keys = self.lift(queries * shrink, keys * shrink)
        # The fused kernel, which never holds the whole matrix, wants one width for all three.
        width = max(keys.shape[-1], values.shape[-1])
        queries, keys, padded = (_widened(part, width) for part in (queries, keys, values))
        return functional.scaled_dot_product_attention(queries, keys, padded, scale=1.0)[..., : values.shape[-1]]

    def _weights(self, queries: Tensor, keys: Tensor) -> Tensor:
        """As [rows, queries]: a product with a few columns of values is twice as fast this way round."""
        queries, keys = self.lift(queries, keys)
        return (keys @ queries.mT).clamp_(-30, 30).exp_()

    def product(self, queries: Tensor, keys: Tensor) -> Callable[[Tensor], Tensor]:
        return partial(_weighted_sums, self._weights(queries, keys))

    def weigh(self, queries: Tensor, keys: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensor]:
        weights = self._weights(queries, keys)
        power = weights.detach().square()
        sums = [weights.detach().sum(-2), power.sum(-2), *(power.square_().sum(-2) for _ in POWERS[2:])]
        return partial(_weighted_sums, weights), torch.stack(sums, -1)


@SIMILARITIES.register("softmax")
class DotProduct(Exponential):
    def lift(self, queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        return queries, keys


@SIMILARITIES.register("rbf")
class SquaredDistance(Exponential):
    def lift(self, queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        query_half, key_half = (-0.5 * side.square().sum(-1, keepdim=True) for side in (queries, keys))
        return (
            torch.cat([queries, query_half, torch.ones_like(query_half)], -1),
            torch.cat([keys, torch.ones_like(key_half), key_half], -1),
        )


@SIMILARITIES.register("linear")
class Linear(Similarity):
    """Weights are products of positive features, so no rows × rows matrix is ever formed."""

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        product, sums = self.weigh(queries, keys)
        return product(values) / (sums[..., :1] + 1e-9)

    def weigh(self, queries: Tensor, keys: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensor]:
        queries, keys = ((functional.elu(side) + 1) * side.shape[-1] ** -0.5 for side in (queries, keys))
        total = queries @ keys.sum(-2)[..., None]
        # Higher powers would need the matrix.
        return lambda values: queries @ (keys.mT @ values), functional.pad(total, (0, len(POWERS) - 1), value=1)
