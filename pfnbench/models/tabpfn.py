"""TabPFN: a token for each cell, and layers that attend over features, then over samples.

Tokens are [tables, rows, columns, width]. Context rows attend to each other; a query attends to the context only.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import PFN, full_precision, mlp, norm
from pfnbench.models.distributions import Bars, Classes, Predictive, Rescaled
from pfnbench.models.projections import Projections
from pfnbench.models.registry import ARCHITECTURES
from pfnbench.models.scaling import TableScaling
from pfnbench.priors.base import Context, Domain, to_device

NEIGHBOURS = (0, 1, 3)
Cache = tuple[Tensor, Tensor]


class Attention(Projections):
    """Attends along the second-to-last dimension of tokens that are already normalised."""

    # Stored weights and pickles may name the four maps without the `to_`.
    MAPS = ("query", "key", "value", "output")

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads, affine=False)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:  # type: ignore[override]
        for name in self.MAPS:
            if f"{prefix}{name}.weight" in state_dict:
                state_dict[f"{prefix}to_{name}.weight"] = state_dict.pop(f"{prefix}{name}.weight")
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def __setstate__(self, state: dict[str, Any]) -> None:
        maps = {f"to_{name}" if name in self.MAPS else name: module for name, module in state["_modules"].items()}
        super().__setstate__(state | {"_modules": {"norm": nn.Identity()} | maps})

    def remember(self, key_source: Tensor, value_source: Tensor) -> Cache:
        return self.keys(key_source.flatten(0, 1)), self.values(value_source.flatten(0, 1))

    def forward(self, tokens: Tensor, cache: Cache, sharpness: float = 1.0) -> Tensor:
        queries = self.queries(tokens.flatten(0, 1))
        read = functional.scaled_dot_product_attention(queries, *cache, scale=sharpness / queries.shape[-1] ** 0.5)
        return self.output(read).view(tokens.shape)


class Layer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.over_features, self.over_samples = Attention(width, heads), Attention(width, heads)
        self.feed_forward = mlp(width, hidden, width)

    def mix_features(self, tokens: Tensor) -> Tensor:
        normed = norm(tokens)
        return tokens + self.over_features(normed, self.over_features.remember(normed, normed))

    def read_samples(self, tokens: Tensor, cache: Cache) -> Tensor:
        # Sharper with more rows, so that attention does not blur as the context grows.
        sharpness = math.log(cache[0].shape[2] + 1) / 3
        return self.over_samples(norm(tokens).transpose(1, 2), cache, sharpness).transpose(1, 2)

    def finish(self, tokens: Tensor) -> Tensor:
        return tokens + self.feed_forward(norm(tokens))


@dataclass(frozen=True)
class Member:
    """One view of the context: an order of columns, a numbering of classes, and each layer's keys and values."""

    columns: Tensor
    labels: Tensor
    caches: list[Cache]


@ARCHITECTURES.register("tabpfn")
class TabPFN(PFN):
    """The architecture of the TabPFN paper, with a token for each cell.

    Args:
        domain: The tables that the prior makes.
        attention: Over samples. With `dva`, queries and keys come from a stream that never sees y, and values from
            the y embedding; the reads go to a second stream.
        width, layers, heads, hidden: The sizes of the tokens, the stack, the attention and the feed-forward blocks.
        buckets: Of the bar distribution.
        members, regression_members: The shuffles of columns and classes that a prediction averages.
        temperature: Divides the logits, except in training.

    Example:
        distribution = TabPFN(prior.domain)(batch.context, batch.x_query)  # shaped [tables, queries, outputs]
    """

    max_rows = 10_000
    max_features = 500
    max_cells = 400_000
    inference_dtype = torch.float32
    takes_autocast = True

    def __init__(
        self,
        domain: Domain,
        attention: str = "va",
        width: int = 64,
        layers: int = 3,
        heads: int = 2,
        hidden: int = 128,
        buckets: int = 64,
        members: int = 4,
        regression_members: int = 4,
        temperature: float = 1.0,
    ) -> None:
        super().__init__(domain)
        if attention not in ("va", "dva"):
            raise ValueError(f"TabPFN's attention is va or dva; got {attention!r}.")
        self.decoupled, self.temperature = attention == "dva", temperature
        self.members, self.regression_members = members, regression_members
        self.embed_cell = nn.Linear(2 * len(NEIGHBOURS), width)
        self.embed_target = nn.Linear(1 + domain.max_classes, width, bias=False)
        nn.init.normal_(self.embed_target.weight, std=0.5)
        self.layers: Any = nn.ModuleList(Layer(width, heads, hidden) for _ in range(layers))
        self.class_head = mlp(width, 2 * hidden, max(1, domain.max_classes))
        self.bar_head = mlp(width, 2 * hidden, buckets)

    def compilable(self) -> list[tuple[nn.Module, str]]:
        return [(layer, name) for layer in self.layers for name in ("mix_features", "finish")]

    def _cells(self, z: Tensor) -> Tensor:
        """Each cell with two neighbours, which tells columns apart without positions."""
        cell = torch.stack([z.nan_to_num(), z.isnan()], -1).to(self.dtype)
        return self.embed_cell(torch.cat([cell.roll(offset, 2) for offset in NEIGHBOURS], -1))

    def _remember(self, z: Tensor, targets: Tensor) -> list[Cache]:
        tokens, label = self._cells(z), self.embed_target(targets)[:, :, None]
        tokens = tokens if self.decoupled else tokens + label
        caches = []
        for layer in self.layers:
            tokens = layer.mix_features(tokens)
            keys = norm(tokens).transpose(1, 2)
            values = label.transpose(1, 2).expand_as(keys) if self.decoupled else keys
            caches.append(layer.over_samples.remember(keys, values))
            if layer is not self.layers[-1]:
                tokens = layer.finish(tokens if self.decoupled else tokens + layer.read_samples(tokens, caches[-1]))
        return caches

    def _describe(self, z: Tensor, caches: list[Cache]) -> Tensor:
        tokens = self._cells(z)
        reads = torch.zeros_like(tokens)
        for layer, cache in zip(self.layers, caches, strict=True):
            tokens = layer.mix_features(tokens)
            if self.decoupled:
                reads = layer.finish(layer.mix_features(reads + layer.read_samples(tokens, cache)))
            else:
                tokens = tokens + layer.read_samples(tokens, cache)
            tokens = layer.finish(tokens)
        return norm(reads if self.decoupled else tokens).mean(2)

    def encode(self, context: Context) -> tuple[TableScaling, list[Member]]:
        scaling, classes = TableScaling.fit(context, self.domain), context.classes
        # Each output becomes a table of its own.
        z = scaling.features(context.x).repeat_interleave(context.y.shape[-1], 0)
        y = scaling.targets(context.y).mT.flatten(0, 1).to(self.dtype)
        shuffler = torch.Generator().manual_seed(0)
        members = []
        for _ in range(1 if self.training else self.members if classes else self.regression_members):
            orders = (torch.randperm(size, generator=shuffler) for size in (z.shape[-1], classes))
            columns, labels = (to_device(order, z.device) for order in orders)
            if classes:
                places = torch.arange(-1, self.domain.max_classes, device=y.device)
                targets = (labels[y.long()][..., None] == places).to(self.dtype)
            else:
                targets = functional.pad(y[..., None], (0, self.domain.max_classes))
            members.append(Member(columns, labels, self._remember(z[..., columns], targets)))
        return scaling, members

    def answer(self, state: tuple[TableScaling, list[Member]], x: Tensor) -> Predictive:
        scaling, members = state
        outputs = 1 if scaling.y is None else len(members[0].caches[0][0]) // (len(x) * x.shape[-1])
        z = scaling.features(x).repeat_interleave(outputs, 0)
        log_masses = []
        for member in members:
            features = self._describe(z[..., member.columns], member.caches).to(self.dtype)
            with full_precision(x):
                logits = self.class_head(features)[..., member.labels] if scaling.y is None else self.bar_head(features)
            log_masses.append((logits.double() / (1 if self.training else self.temperature)).log_softmax(-1))
        averaged = torch.stack(log_masses).logsumexp(0)
        if scaling.y is None:
            return Classes(averaged)
        return Rescaled(Bars(averaged.unflatten(0, (-1, outputs)).transpose(1, 2)), scaling.y.shift, scaling.y.scale)
