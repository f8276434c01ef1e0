"""The linear maps around multi-head attention, which every model with attention shares."""

import torch
from torch import Tensor, nn


class QueriesAndKeys(nn.Module):
    """Turns tokens [tables, rows, width] into queries or keys [tables, heads, rows, width / heads].

    Args:
        affine: Whether the maps have biases and start with a learned layer norm. Otherwise the caller normalises.
    """

    def __init__(self, width: int, heads: int, affine: bool = True) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"The width, {width}, must be a multiple of the number of heads, {heads}.")
        self.heads = heads
        self.norm = nn.LayerNorm(width) if affine else nn.Identity()
        self.to_query, self.to_key = (nn.Linear(width, width, bias=affine) for _ in range(2))
        # Tied at the start, so that attention begins by favouring similar rows.
        self.to_key.load_state_dict(self.to_query.state_dict())

    def split(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def queries(self, stream: Tensor) -> Tensor:
        return self.split(self.to_query(self.norm(stream)))

    def keys(self, stream: Tensor) -> Tensor:
        return self.split(self.to_key(self.norm(stream)))


class Projections(QueriesAndKeys):
    """One layer's queries, keys and values, and the map from its heads' reads back to the stream."""

    def __init__(self, width: int, heads: int, affine: bool = True) -> None:
        super().__init__(width, heads, affine)
        self.to_value, self.to_output = (nn.Linear(width, width, bias=affine) for _ in range(2))

    def values(self, stream: Tensor) -> Tensor:
        return self.split(self.to_value(self.norm(stream)))

    def output(self, read: Tensor) -> Tensor:
        return self.to_output(read.transpose(1, 2).flatten(2))

    def folded(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """An embedding, then the value and output projections, as one weight [width, heads × inputs] and bias."""
        values = (self.to_value.weight @ weight).unflatten(0, (self.heads, -1))
        combined = torch.einsum("whc,hci->whi", self.to_output.weight.unflatten(1, (self.heads, -1)), values)
        return combined.flatten(1), self.to_output(self.to_value(bias))
