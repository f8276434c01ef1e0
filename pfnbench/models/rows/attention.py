"""Attention rules: where a row PFN's queries, keys and values come from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import mlp
from pfnbench.models.heads import Readout
from pfnbench.models.registry import ATTENTION_RULES, BACKBONES, SIMILARITIES


@dataclass(frozen=True)
class NetworkSettings:
    """The sizes and parts of the network that an attention rule is built into.

    `inputs` is the width of a row of x, and `max_classes` is 0 for a model that only regresses.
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
    """The name under which a pickle of format 1 holds the network's settings, with those of residual DVA."""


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

    @abstractmethod
    def encode(self, x: Tensor, y: Tensor, classes: int) -> Any: ...

    @abstractmethod
    def read(self, state: Any, x: Tensor) -> Readout: ...


class Projections(nn.Module):
    """One layer's multi-head projections."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"The width, {width}, must be a multiple of the number of heads, {heads}.")
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.to_query, self.to_key, self.to_value, self.to_output = (nn.Linear(width, width) for _ in range(4))
        # Tied at the start, so that attention begins by favouring similar rows.
        self.to_key.load_state_dict(self.to_query.state_dict())

    def _split(self, projection: nn.Linear, stream: Tensor) -> Tensor:
        return projection(self.norm(stream)).unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def queries(self, stream: Tensor) -> Tensor:
        return self._split(self.to_query, stream)

    def keys(self, stream: Tensor) -> Tensor:
        return self._split(self.to_key, stream)

    def values(self, stream: Tensor) -> Tensor:
        return self._split(self.to_value, stream)

    def output(self, read: Tensor) -> Tensor:
        return self.to_output(read.transpose(1, 2).flatten(2))

    def folded(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """An embedding, then the value and output projections, as one weight [width, heads × inputs] and bias."""
        values = (self.to_value.weight @ weight).unflatten(0, (self.heads, -1))
        combined = torch.einsum("whc,hci->whi", self.to_output.weight.unflatten(1, (self.heads, -1)), values)
        return combined.flatten(1), self.to_output(self.to_value(bias))


class LayeredRule(AttentionRule):
    """A stack of attention layers. Its state is each layer's keys and values."""

    def __init__(self, network: NetworkSettings) -> None:
        super().__init__(network)
        self.embed_y = nn.Linear(1 + network.max_classes, network.width)
        self.layers: Any = nn.ModuleList(Projections(network.width, network.heads) for _ in range(network.layers))
        self.norm = nn.LayerNorm(network.width)

    def target_codes(self, y: Tensor, classes: int) -> Tensor:
        """[tables, rows, outputs, 1 + classes]: y itself, or a zero and the one-hot label."""
        return functional.one_hot(y.long() + 1, classes + 1).to(y.dtype) if classes else y[..., None]

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """One read, with each tensor [tables, heads, rows, channels]. A subclass may override this alone."""
        return self.similarity.attend(queries, keys, values)

    def first_layer_weights(self, state: Any, x: Tensor) -> Tensor:
        """[tables, heads, queries, rows], for inspection."""
        keys = state[0][0]
        identity = torch.eye(keys.shape[2]).to(keys).expand(*keys.shape[:2], -1, -1)
        return self.attend(self.layers[0].queries(self.embed_x(x)), keys, identity)


@ATTENTION_RULES.register("va")
class VanillaAttention(LayeredRule):
    """Queries, keys and values all come from the sum of the x and y embeddings, so outputs share nothing."""

    def encode(self, x: Tensor, y: Tensor, classes: int) -> list[tuple[Tensor, Tensor]]:
        targets = self.embed_y(functional.pad(self.target_codes(y, classes), (0, self.network.max_classes - classes)))
        stream = (self.embed_x(x)[:, :, None] + targets).transpose(1, 2).flatten(0, 1)
        state, memory = [], None
        for index, layer in enumerate(self.layers):
            state.append((layer.keys(stream), layer.values(stream)))
            if index < len(self.layers) - 1:
                stream, memory = self._advance(index, stream, state[index], memory)
        return state

    def read(self, state: list[tuple[Tensor, Tensor]], x: Tensor) -> Readout:
        outputs = len(state[0][0]) // len(x)
        stream, memory = self.embed_x(x).repeat_interleave(outputs, 0), None
        for index, cached in enumerate(state):
            stream, memory = self._advance(index, stream, cached, memory)
        return Readout(self.norm(stream).unflatten(0, (-1, outputs)).transpose(1, 2))

    def _advance(self, index: int, stream: Tensor, cached: tuple[Tensor, Tensor], memory: Any) -> tuple[Tensor, Any]:
        layer = self.layers[index]
        read = layer.output(self.attend(layer.queries(stream), *cached))
        return self.backbone(index, stream, read, memory)


@ATTENTION_RULES.register("dva")
class DecoupledValueAttention(LayeredRule):
    """Queries and keys come from x alone, and values from y alone. The reads add up in a stream of their own."""

    def _x_streams(self, x: Tensor, count: int) -> list[Tensor]:
        """The backbone gets the x embedding in place of a read, which would bring y in."""
        streams, memory = [self.embed_x(x)], None
        for index in range(count - 1):
            stream, memory = self.backbone(index, streams[-1], streams[0], memory)
            streams.append(stream)
        return streams

    def encode(self, x: Tensor, y: Tensor, classes: int) -> list[tuple[Tensor, Tensor]]:
        codes, streams = self.target_codes(y, classes), self._x_streams(x, len(self.layers))
        return [(layer.keys(stream), codes) for layer, stream in zip(self.layers, streams, strict=True)]

    def read(self, state: list[tuple[Tensor, Tensor]], x: Tensor) -> Readout:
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
