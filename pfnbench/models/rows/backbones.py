"""What happens to one row's embedding between attention reads.

Nothing here looks across rows: a convolution or recurrence along them would make their order matter.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from pfnbench.models.base import mlp
from pfnbench.models.registry import BACKBONES

Memory = Tensor | None


class Backbone(nn.Module, ABC):
    """Takes a read into a row's token. It is built as `Backbone(width, layers)`; further arguments become settings.

    `stream` and `read` are [tables, rows, width]. `memory` starts as None, and is the backbone's own between layers.
    `forward` returns the new stream and memory.

    Example:
        @BACKBONES.register("sum")
        class Sum(Backbone):
            def __init__(self, width, layers):
                super().__init__()

            def forward(self, layer, stream, read, memory):
                return stream + read, None
    """

    @abstractmethod
    def forward(self, layer: int, stream: Tensor, read: Tensor, memory: Memory) -> tuple[Tensor, Memory]: ...


class Residual(Backbone):
    """Add the read, then a block's output."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.LayerNorm(width), self.block(width)) for _ in range(layers))

    @abstractmethod
    def block(self, width: int) -> nn.Module: ...

    def forward(self, layer: int, stream: Tensor, read: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        stream = stream + read
        return stream + self.blocks[layer](stream), None


@BACKBONES.register("transformer")
class FeedForward(Residual):
    def block(self, width: int) -> nn.Module:
        return mlp(width, 2 * width, width)


class EmbeddingConvolution(nn.Module):
    """Two 1-D convolutions along a row's embedding, seen as a short signal of `CHANNELS` channels."""

    CHANNELS = 8

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(self.CHANNELS, 2 * self.CHANNELS, 3, padding=1),
            nn.SiLU(),
            nn.Conv1d(2 * self.CHANNELS, self.CHANNELS, 3, padding=1),
        )

    def forward(self, stream: Tensor) -> Tensor:
        return self.layers(stream.reshape(-1, self.CHANNELS, stream.shape[-1] // self.CHANNELS)).reshape(stream.shape)


@BACKBONES.register("cnn")
class Convolutional(Residual):
    def block(self, width: int) -> nn.Module:
        if width % EmbeddingConvolution.CHANNELS:
            raise ValueError(f"The cnn backbone needs a width divisible by {EmbeddingConvolution.CHANNELS}.")
        return EmbeddingConvolution()


@BACKBONES.register("rnn")
class Recurrent(Backbone):
    """One cell for all layers: the read is its input, and the stream its hidden state."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.cell = nn.RNNCell(width, width)

    def forward(self, layer: int, stream: Tensor, read: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        return stream + self.cell(read.flatten(0, -2), stream.flatten(0, -2)).view_as(stream), None


@BACKBONES.register("lstm")
class LongShortTerm(Backbone):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(width, width)

    def forward(self, layer: int, stream: Tensor, read: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        hidden = stream.flatten(0, -2)
        hidden, memory = self.cell(
            read.flatten(0, -2), (hidden, torch.zeros_like(hidden) if memory is None else memory)
        )
        return stream + hidden.view_as(stream), memory
