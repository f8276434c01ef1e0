"""The exchange between the two streams: rows write to their cells, cells read their column, and cells write to rows.

Cells are [tables, columns, rows, cell width], and rows [tables, rows, width].
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import norm
from pfnbench.models.projections import Projections


def linear(inputs: int, outputs: int, gain: float = 1.0, bias: bool = False) -> nn.Linear:
    """For inputs of size one, its outputs start at size `gain`."""
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.normal_(layer.weight, std=gain / inputs**0.5)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def bounded_scale(log_scale: Tensor, bound: float = 3.0) -> Tensor:
    """The exponential, levelling off smoothly at exp(±bound)."""
    return (bound * torch.tanh(log_scale / bound)).exp()


def attend_to_few(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Scaled dot-product attention. With few keys, a softmax that runs across the queries beats the fused kernel."""
    return ((keys * keys.shape[-1] ** -0.5) @ queries.mT).softmax(-2).mT @ values


def to_slots(mixing: Tensor, cells: Tensor) -> Tensor:
    """Each row's weighted sums of its cells, [tables, rows, sums × channels]. `mixing` is [tables, columns, sums]."""
    return (mixing.mT @ cells.flatten(2)).unflatten(-1, cells.shape[2:]).transpose(1, 2).flatten(2)


class SwiGLU(nn.Module):
    """A residual feed-forward block with a gate."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate, self.up, self.down = linear(width, hidden), linear(width, hidden), linear(hidden, width, 0.3)

    def forward(self, tokens: Tensor) -> Tensor:
        normed = norm(tokens)
        return tokens + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class WithoutY(NamedTuple):
    """Normalised tokens that never saw y. Under DVA they give all of an exchange's queries and keys."""

    cells: Tensor
    summaries: Tensor  # [tables, columns, summaries, cell width]


class ColumnState(NamedTuple):
    """What an exchange has learned of each column from the context. Queries need no more."""

    summaries: Tensor  # [tables, columns, summaries, cell width]
    keys: Tensor
    values: Tensor
    mixing: Tensor  # [tables, columns, slots]
    pooling: Tensor  # [tables, columns, 2]


class Exchange(nn.Module):
    """A few summaries read each column's context cells, and all its cells read those, as in the Set Transformer.

    Cells and rows meet in `slots`. A column writes to those by its fixed code, scaled by how much the column matters,
    so that any number of columns fits one row token.
    """

    def __init__(self, cell_width: int, width: int, slots: int, slot_width: int) -> None:
        super().__init__()
        self.slots = slots
        self.row_to_slots, self.slots_to_cell = linear(width, slots * slot_width), linear(slot_width, cell_width, 0.3)
        self.row_to_cell = linear(width, cell_width, 0.3)
        self.before, self.after = (SwiGLU(cell_width, cell_width * 3 // 2) for _ in range(2))
        self.summary_query, self.summary_output = (linear(cell_width, cell_width) for _ in range(2))
        self.across_columns = Projections(cell_width, heads=2, affine=False)
        self.summary_block, self.column_block = (SwiGLU(cell_width, 2 * cell_width) for _ in range(2))
        self.summary_key, self.summary_value = linear(cell_width, cell_width), linear(cell_width, cell_width, 0.5)
        self.relevance, self.code_change = linear(cell_width, 3, 0.1, bias=True), linear(cell_width, slots, 0.1)
        self.cell_to_slots = linear(cell_width, slot_width)
        self.slots_to_row = linear(slots * slot_width + 2 * cell_width, width)

    def forward(
        self,
        cells: Tensor,
        rows: Tensor,
        summaries: Tensor,
        mixing: Tensor,
        codes: Tensor,
        without_y: WithoutY | None,
        known: int,
        sharpness: Tensor,
        state: ColumnState | None,
    ) -> tuple[Tensor, Tensor, ColumnState]:
        """New cells and rows. Without a `state`, one is made from the first `known` rows, which are the context.

        `summaries` and `mixing` are those of the exchange before.
        """
        normed_rows = norm(rows)
        slots = self.row_to_slots(normed_rows).unflatten(-1, (self.slots, -1)).transpose(1, 2)
        own_slot = (mixing @ slots.flatten(2)).unflatten(-1, slots.shape[2:])
        cells = self.before(cells + self.slots_to_cell(own_slot) + self.row_to_cell(normed_rows)[:, None])

        normed = norm(cells)
        if state is None:
            state = self._summarise(normed, summaries, codes, without_y, known, sharpness)
        cells = self.after(cells + attend_to_few(without_y.cells if without_y else normed, state.keys, state.values))

        normed = norm(cells)
        gathered = [to_slots(state.mixing, self.cell_to_slots(normed)), to_slots(state.pooling, normed)]
        return cells, rows + self.slots_to_row(torch.cat(gathered, -1)), state

    def _summarise(
        self, cells: Tensor, summaries: Tensor, codes: Tensor, without_y: WithoutY | None, known: int, sharpness: Tensor
    ) -> ColumnState:
        context = cells[:, :, :known]
        keys = without_y.cells[:, :, :known] if without_y else context
        queries = self.summary_query(without_y.summaries if without_y else norm(summaries)) * sharpness.square()
        read = functional.scaled_dot_product_attention(queries, keys, context)
        summaries = self.summary_block(summaries + self.summary_output(read))

        # The columns compare themselves with each other, through the mean of their summaries.
        mean, across = summaries.mean(2), self.across_columns
        matched = norm(keys.mean(2) if without_y else mean)
        read = functional.scaled_dot_product_attention(
            across.queries(matched), across.keys(matched), across.values(norm(mean))
        )
        columns = self.column_block(mean + across.output(read))
        summaries = summaries + (columns - mean)[:, :, None]

        normed, columns = norm(summaries), norm(columns)
        log_relevance, log_share, gate = self.relevance(columns).to(codes.dtype).unbind(-1)
        mixing = codes * bounded_scale(log_relevance)[..., None] + self.code_change(columns)
        mixing = mixing * mixing.square().mean(2, keepdim=True).sum(1, keepdim=True).rsqrt()
        # Beside the slots, a row gets a weighted mean and a gated sum of its cells.
        gate = 2 * gate.sigmoid()
        pooling = torch.stack([log_share.softmax(1), gate * torch.ones_like(gate).sum(1, keepdim=True).rsqrt()], -1)
        summary_keys = self.summary_key(without_y.summaries if without_y else normed)
        return ColumnState(summaries, summary_keys, self.summary_value(normed), mixing, pooling)
