"""The two-stream network: embeddings, rounds of exchange, row attention and ridge regression, and a vote.

One pass serves three uses. Training passes the context and the queries together, `encode` the context alone, and
`answer` the queries alone. Each block makes its state from the context's rows, unless it is given that state.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import full_precision, norm
from pfnbench.models.distributions import Classes, NormalMixture
from pfnbench.models.projections import QueriesAndKeys
from pfnbench.models.rows.attention import Cache, DecoupledValueAttention, Streams, VanillaAttention
from pfnbench.models.two_stream.exchange import Exchange, WithoutY, linear, to_slots
from pfnbench.models.two_stream.features import (
    NUMBER_CHANNELS,
    WINDOWS,
    X_FEATURES,
    Columns,
    Targets,
    additive_basis,
    channel_count,
    predictiveness,
)
from pfnbench.models.two_stream.head import Head
from pfnbench.models.two_stream.ridge import Ridge

MAX_COLUMNS = 2048
# The network is told a table's size only up to these, so that a larger one does not lie far outside its training.
FAMILIAR_ROWS, FAMILIAR_COLUMNS = 6000, 200
# On queries and on keys. The projections start small, and the first reads would be nearly uniform.
ROW_SHARPNESS = 1.5


@dataclass(frozen=True)
class State:
    """All that queries need of a context. The pass over the context fills `blocks`, by the block's name and number."""

    classes: Tensor
    targets: Targets
    columns: Columns
    facts: Tensor  # [tables, facts]
    sharpness: Tensor
    blocks: dict[tuple[str, int], Any] = field(default_factory=dict)


def table_facts(x: Tensor, classes: Tensor, targets: Targets) -> Tensor:
    """[tables, 4 + classes]: the size, the kind of task, and the classes' shares."""
    shares = targets.scaler.shift[:, 0, NUMBER_CHANNELS:]
    sizes = (min(x.shape[2], FAMILIAR_ROWS) / 400, min(x.shape[1], FAMILIAR_COLUMNS) / 12)
    facts = [*(shares.new_full(classes.shape, math.log(size) / 2) for size in sizes), classes == 0, classes.log1p()]
    return torch.cat([torch.stack([fact.to(shares.dtype) for fact in facts], 1), shares.sqrt()], 1)


def orthogonal_codes(slots: int) -> Tensor:
    """[MAX_COLUMNS, slots], with entries of size one. Each run of `slots` columns has mutually orthogonal codes."""
    bases = torch.linalg.qr(torch.randn(math.ceil(MAX_COLUMNS / slots), slots, slots)).Q
    return (bases.flatten(0, 1)[:MAX_COLUMNS] * slots**0.5).contiguous()


def runs_layer_by_layer(rule: Any) -> bool:
    """Whether the rule is VA's or DVA's stack of layers. One with its own `encode` or `read` runs through those."""
    kind = type(rule)
    return any(
        (kind.encode, kind.read) == (own.encode, own.read) for own in (VanillaAttention, DecoupledValueAttention)
    )


class Network(nn.Module):
    """`rule` has a layer for each of `sum(depths)`, and takes `slots × slot_width` inputs. See `TwoStreamPFN`."""

    codes: Tensor

    def __init__(
        self,
        rule: Any,
        depths: Sequence[int],
        cell_width: int,
        summaries: int,
        slots: int,
        slot_width: int,
        ridge_features: int,
    ) -> None:
        super().__init__()
        width, heads, self.max_classes = rule.network.width, rule.network.heads, rule.network.max_classes
        channels, facts = channel_count(self.max_classes), 4 + self.max_classes
        self.rule, self.layered, self.depths = rule, runs_layer_by_layer(rule), tuple(depths)
        self.register_buffer("codes", orthogonal_codes(slots))
        self.embed_cell = linear(X_FEATURES, cell_width, bias=True)
        self.embed_means = nn.ModuleList(linear(channels, cell_width, 1.0) for _ in range(WINDOWS))
        self.embed_predictiveness = linear(WINDOWS, cell_width, 0.3)
        self.embed_column = linear(facts + WINDOWS + 1, cell_width, 0.5)
        self.cell_to_slots = linear(X_FEATURES, slot_width, 1.5)
        self.embed_label = linear(Targets.label_width(self.max_classes), width, 1.5)
        self.embed_table = linear(facts, width, 0.2)
        self.summaries = nn.Parameter(torch.randn(1, 1, summaries, cell_width))
        self.exchanges = nn.ModuleList(Exchange(cell_width, width, slots, slot_width) for _ in depths)
        self.ridges = nn.ModuleList(Ridge(width, cell_width, ridge_features, channels) for _ in depths)
        self.vote = QueriesAndKeys(width, heads)
        self.head = Head(width, heads, self.max_classes)

    @torch.no_grad()
    def start(self, x: Tensor, y: Tensor, classes: Tensor, categorical: Tensor) -> State:
        """From the context: x [tables, rows, columns], and y [tables, rows], standardised if it holds numbers."""
        with full_precision(x):
            targets = Targets.of(y.to(self.codes.dtype), classes, self.max_classes)
            columns = Columns.fit(x.mT, categorical, targets.centred)
            # Logits grow with the log of the rows, or attention would blur as the context grows.
            sharpness = self.codes.new_full((), (math.log(x.shape[1] + 2) / math.log(300)) ** 0.5)
            return State(classes, targets, columns, table_facts(x.mT, classes, targets), sharpness)

    def forward(self, state: State, x: Tensor, known: int) -> tuple[Classes, NormalMixture]:
        """Answers the rows of x [tables, rows, columns] after the first `known`: the context, or 0 once it is read."""
        blocks, centred = state.blocks, state.targets.centred[:, :known]
        with torch.no_grad(), full_precision(x):
            features, means = state.columns.describe(x.mT, centred)
            basis = additive_basis(features, means)
            if known:
                blocks["predictiveness", 0] = predictiveness(means, centred)
        cells, summaries, without_y = self._embed_cells(state, features, means)
        codes = self.codes[: x.shape[-1]]
        mixing = (codes / len(codes) ** 0.5).repeat(len(x), 1, 1)
        x_slots = to_slots(mixing, self.cell_to_slots(features))
        del features, means

        labels = self.embed_label(functional.pad(state.targets.labels[:, :known], (0, 0, 0, x.shape[1] - known)))
        embedding = norm(self.rule.embed_x(x_slots).to(codes.dtype))
        streams = Streams(0.5 * embedding + labels + self.embed_table(state.facts)[:, None])
        if without_y:
            streams = streams._replace(x=embedding.clone(), embedding=embedding)

        # Later exchanges get a mixing with a gradient. If this one has none, torch.compile makes them a second version.
        mixing.requires_grad_(cells.requires_grad)
        for turn, (exchange, ridge) in enumerate(zip(self.exchanges, self.ridges, strict=True)):
            about_columns = (
                summaries,
                mixing,
                codes,
                without_y,
                known,
                state.sharpness,
                blocks.get(("exchange", turn)),
            )
            cells, rows, columns = exchange(cells, streams.main, *about_columns)
            summaries, mixing, blocks["exchange", turn] = columns.summaries, columns.mixing, columns
            streams = streams._replace(main=rows)
            for layer in range(sum(self.depths[:turn]), sum(self.depths[: turn + 1])) if self.layered else ():
                cache = blocks.get(("layer", layer))
                streams, blocks["layer", layer] = self.row_layer(layer, streams, known, state.sharpness, cache)
            # Features that held a row's own label would fit the context and tell nothing of a query.
            stored_fit = blocks.get(("ridge", turn))
            update, summaries, estimate, fit = ridge(streams.main - labels, basis, summaries, centred, stored_fit)
            streams, blocks["ridge", turn] = streams._replace(main=streams.main + update), fit

        rows, fitted = streams.main[:, known:], estimate.prediction[:, known:]
        if not self.layered:
            rows, fitted = self._read_whole_rule(state, x_slots.to(codes.dtype), known, rows, fitted)
        votes = self._votes(state, streams.matched, estimate.residual, known)
        return self.head(rows, votes, fitted, fit.noise, state.targets, state.classes)

    def _embed_cells(
        self, state: State, features: Tensor, means: list[Tensor]
    ) -> tuple[Tensor, Tensor, WithoutY | None]:
        scores, from_x = state.blocks["predictiveness", 0], self.embed_cell(features)
        cells = from_x + self.embed_predictiveness(scores)[:, :, None]
        for embed, window in zip(self.embed_means, means, strict=True):
            cells = cells + embed(window)
        about = [state.facts[:, None].expand(-1, scores.shape[1], -1), scores, state.columns.categorical]
        summaries = self.summaries + self.embed_column(torch.cat(about, -1))[:, :, None]
        if not (self.layered and self.rule.decoupled):
            return cells, summaries, None
        return cells, summaries, WithoutY(norm(from_x), norm(self.summaries.expand_as(summaries)))

    def row_layer(
        self, layer: int, streams: Streams, known: int, sharpness: Tensor, cache: Cache | None
    ) -> tuple[Streams, Cache]:
        """One of the rule's layers."""
        cache = cache or self.rule.remember(layer, streams, known)
        return self.rule.advance(layer, streams, cache, ROW_SHARPNESS * sharpness), cache

    def _votes(self, state: State, rows: Tensor, residual: Tensor, known: int) -> Tensor:
        """[tables, queries, heads, 2 × channels]: one more read, of the targets and of the ridge's residuals."""
        sharpness = ROW_SHARPNESS * state.sharpness
        if known:
            values = torch.cat([state.targets.channels, residual[:, :known]], -1)
            state.blocks["vote", 0] = self.vote.keys(rows[:, :known]) * sharpness, values
        keys, values = state.blocks["vote", 0]
        values = values[:, None].expand(-1, keys.shape[1], -1, -1).to(keys.dtype)
        return self.rule.attend(self.vote.queries(rows[:, known:]) * sharpness, keys, values).transpose(1, 2)

    def _read_whole_rule(
        self, state: State, x: Tensor, known: int, rows: Tensor, fitted: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The rule reads the slots as its x. Its features join the queries' tokens, and its estimate the ridge's."""
        classes, channels = int(state.classes[0]), state.targets.channels
        if known:
            y = channels[..., NUMBER_CHANNELS:].argmax(-1, keepdim=True).to(x.dtype) if classes else channels[..., :1]
            state.blocks["rule", 0] = self.rule.encode(x[:, :known], y, classes)
        if known == x.shape[1]:
            return rows, fitted
        readout = self.rule.read(state.blocks["rule", 0], x[:, known:])
        if readout.location is not None:
            start, count = (NUMBER_CHANNELS, classes) if classes else (0, 1)
            location = readout.location.expand(-1, -1, count).to(fitted.dtype)
            fitted = (fitted + functional.pad(location, (start, fitted.shape[-1] - start - count))) / 2
        return rows + readout.features.mean(2), fitted
