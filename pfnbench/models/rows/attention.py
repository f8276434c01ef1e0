"""Attention rules: where a row PFN's queries, keys and values come from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import mlp
from pfnbench.models.heads import Readout
from pfnbench.models.projections import Projections
from pfnbench.models.registry import ATTENTION_RULES, BACKBONES, SIMILARITIES
from pfnbench.models.rows.backbones import Memory


@dataclass(frozen=True)
class NetworkSettings:
    """The sizes and parts of the network that an attention rule is built into.

    `inputs` is the width of a row of x, and `max_classes` is 0 for a model that only regresses.

    Example:
        rule = ATTENTION_RULES["dva"](NetworkSettings(5, 0, "transformer", "softmax", width=64, layers=3, heads=4))
    """

    inputs: int
    max_classes: int
    backbone: str
    similarity: str
    width: int
    layers: int
    heads: int
    backbone_settings: Mapping[str, Any] = field(default_factory=dict)
    similarity_settings: Mapping[str, Any] = field(default_factory=dict)


class Wiring:
    """Only for pickles of format 1, which hold the network's settings and residual DVA's in a class of this name."""


class AttentionRule(nn.Module, ABC):
    """How queries read the context. Further arguments of a subclass's `__init__` become settings of `model`.

    x is scaled, [tables, rows, inputs]. y is scaled, [tables, rows, outputs]; or, where `classes` is above 0, it holds
    class indices. `encode` returns any state, and `read` turns it and the queries' x into a `Readout`.

    Example:
        @ATTENTION_RULES.register("mine")
        class Mine(DecoupledValueAttention):
            def __init__(self, network: NetworkSettings, temperature: float = 1.0): ...
    """

    def __init__(self, network: NetworkSettings) -> None:
        super().__init__()
        self.network = network
        self.embed_x = mlp(network.inputs, 2 * network.width, network.width)
        self.backbone = BACKBONES[network.backbone](network.width, network.layers, **network.backbone_settings)
        self.similarity = SIMILARITIES[network.similarity](**network.similarity_settings)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "wiring" in state:
            stored = {"low_rank": False} | vars(state.pop("wiring"))
            state["network"] = NetworkSettings(
                **{item.name: stored[item.name] for item in fields(NetworkSettings) if item.name in stored}
            )
            state |= {name: stored[name] for name in ("solver_steps", "low_rank")}
        super().__setstate__(state)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """One read, with each tensor [tables, heads, rows, channels]. A subclass may override this alone."""
        return self.similarity.attend(queries, keys, values)

    @abstractmethod
    def encode(self, x: Tensor, y: Tensor, classes: int) -> Any: ...

    @abstractmethod
    def read(self, state: Any, x: Tensor) -> Readout: ...


Cache = tuple[Tensor, Tensor]  # a layer's keys and values


class Streams(NamedTuple):
    """The rows' tokens between two layers, each [tables, rows, width], with the backbone's memory of them.

    `main` takes in the reads. A rule that keeps y out of its queries and keys makes them from `x`, which starts as the
    x `embedding` and never sees y.
    """

    main: Tensor
    memory: Memory = None
    x: Tensor | None = None
    x_memory: Memory = None
    embedding: Tensor | None = None

    @property
    def matched(self) -> Tensor:
        """The stream that queries and keys come from."""
        return self.main if self.x is None else self.x


class LayeredRule(AttentionRule):
    """A stack of attention layers. Its state is each layer's keys and values.

    The two-stream PFN runs the same layers one at a time, with `remember` and `advance`, between its own blocks.
    """

    decoupled = False  # whether queries and keys come from a stream that never sees y

    def __init__(self, network: NetworkSettings) -> None:
        super().__init__(network)
        self.embed_y = nn.Linear(1 + network.max_classes, network.width)
        self.layers: Any = nn.ModuleList(Projections(network.width, network.heads) for _ in range(network.layers))
        self.norm = nn.LayerNorm(network.width)

    def target_codes(self, y: Tensor, classes: int) -> Tensor:
        """[tables, rows, outputs, 1 + classes]: y itself, or a zero and the one-hot label."""
        if not classes:
            return y[..., None]
        return (y[..., None] == torch.arange(-1, classes, device=y.device)).to(y.dtype)

    def remember(self, index: int, streams: Streams, rows: int | None = None) -> Cache:
        """A layer's keys and values, from the first `rows` rows, which are the context."""
        layer = self.layers[index]
        return layer.keys(streams.matched[:, :rows]), layer.values(streams.main[:, :rows])

    def advance(self, index: int, streams: Streams, cache: Cache, sharpness: Tensor | None = None) -> Streams:
        """Every row reads the context, and the backbone takes the read in. `sharpness` scales queries and keys."""
        layer, (keys, values) = self.layers[index], cache
        queries = layer.queries(streams.matched)
        if sharpness is not None:
            queries, keys = queries * sharpness, keys * sharpness
        read = layer.output(self.attend(queries, keys, values))
        main, memory = self.backbone(index, streams.main, read, streams.memory)
        if streams.x is None:
            return Streams(main, memory)
        x, x_memory = self.backbone(index, streams.x, streams.embedding, streams.x_memory)
        return Streams(main, memory, x, x_memory, streams.embedding)

    def first_layer_weights(self, state: Any, x: Tensor) -> Tensor:
        """[tables, heads, queries, rows], for inspection."""
        keys = state[0][0]
        identity = torch.eye(keys.shape[2]).to(keys).expand(*keys.shape[:2], -1, -1)
        return self.attend(self.layers[0].queries(self.embed_x(x)), keys, identity)


@ATTENTION_RULES.register("va")
class VanillaAttention(LayeredRule):
    """Queries, keys and values all come from the sum of the x and y embeddings, so outputs share nothing.

    Example:
        RowPFN(prior.domain, attention="va")
    """

    def embed_targets(self, y: Tensor, classes: int) -> Tensor:
        """[tables × outputs, rows, width]."""
        codes = functional.pad(self.target_codes(y, classes), (0, self.network.max_classes - classes))
        return self.embed_y(codes).transpose(1, 2).flatten(0, 1)

    def encode(self, x: Tensor, y: Tensor, classes: int) -> list[Cache]:
        streams, state = Streams(self.embed_x(x).repeat_interleave(y.shape[-1], 0) + self.embed_targets(y, classes)), []
        for index in range(len(self.layers)):
            state.append(self.remember(index, streams))
            if index < len(self.layers) - 1:
                streams = self.advance(index, streams, state[index])
        return state

    def read(self, state: list[Cache], x: Tensor) -> Readout:
        outputs = len(state[0][0]) // len(x)
        streams = Streams(self.embed_x(x).repeat_interleave(outputs, 0))
        for index, cache in enumerate(state):
            streams = self.advance(index, streams, cache)
        return Readout(self.norm(streams.main).unflatten(0, (-1, outputs)).transpose(1, 2))


@ATTENTION_RULES.register("dva")
class DecoupledValueAttention(LayeredRule):
    """Queries and keys come from x alone, and values from y alone. The reads add up in a stream of their own.

    Example:
        RowPFN(prior.domain, attention="dva")
    """

    decoupled = True

    def _x_streams(self, x: Tensor, count: int) -> list[Tensor]:
        """The backbone gets the x embedding in place of a read, which would bring y in."""
        streams, memory = [self.embed_x(x)], None
        for index in range(count - 1):
            stream, memory = self.backbone(index, streams[-1], streams[0], memory)
            streams.append(stream)
        return streams

    def encode(self, x: Tensor, y: Tensor, classes: int) -> list[Cache]:
        codes, streams = self.target_codes(y, classes), self._x_streams(x, len(self.layers))
        return [(layer.keys(stream), codes) for layer, stream in zip(self.layers, streams, strict=True)]

    def read(self, state: list[Cache], x: Tensor) -> Readout:
        """Values are affine in y, so y itself is averaged and then embedded: an output adds one column to a read."""
        *streams, last = self._x_streams(x, len(self.layers) + 1)
        means, weights, rest = [], [], 0.3 * self.norm(last)
        for layer, stream, (keys, codes) in zip(self.layers, streams, state, strict=True):
            values = codes.flatten(2)[:, None].expand(-1, layer.heads, -1, -1)
            mean = self.attend(layer.queries(stream), keys, values).unflatten(-1, codes.shape[2:])
            weight, bias = layer.folded(self.embed_y.weight[:, : codes.shape[-1]], self.embed_y.bias)
            means.append(mean.permute(0, 2, 3, 1, 4).flatten(3))
            weights.append(weight)
            rest = rest + bias
        return Readout((torch.cat(means, -1) @ torch.cat(weights, 1).T).add_(rest[:, :, None]))
