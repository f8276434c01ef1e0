"""The two-stream PFN: a narrow token for each cell, and a wide one for each row.

features.py describes the cells and the labels. In each round of network.py, exchange.py passes news between cells and
rows, the rows attend to the context by the project's attention rule and backbone, and ridge.py fits a linear model.
head.py gives the distribution, and predictions are averaged over the views of views.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from pfnbench.models.distributions import Classes, Density, NormalMixture, Predictive, Rescaled
from pfnbench.models.registry import ARCHITECTURES
from pfnbench.models.rows.attention import NetworkSettings
from pfnbench.models.rows.model import BuiltOnRule
from pfnbench.models.scaling import Scaler
from pfnbench.models.two_stream.network import Network, State
from pfnbench.models.two_stream.views import View, views
from pfnbench.priors.base import Context, Domain


@dataclass(frozen=True)
class Encoded:
    scaler: Scaler | None  # of y; None for classes
    outputs: int
    members: list[tuple[View, State]]


@ARCHITECTURES.register("two_stream")
class TwoStreamPFN(BuiltOnRule):
    """A PFN for tables with numbers, categories and gaps, which depends on neither the columns' order nor their units.

    Args:
        domain: The tables that the prior makes. The model takes up to 2,000 columns, whatever the prior's width.
        backbone, attention, similarity: Of the row layers, as for `RowPFN`.
        width, heads: Of the row tokens.
        depths: For each round, the number of row layers that follow its exchange.
        cell_width: Of the cell tokens.
        summaries: The tokens that sum up each column.
        slots, slot_width: Of the space in which cells and rows meet. So many columns have orthogonal codes.
        ridge_features: Of each round's ridge regression.
        members: The views of a table that predictions are averaged over. Training uses one.
        part_settings: Each goes to whichever of the rule, the backbone and the similarity takes it.

    Example:
        model = TwoStreamPFN(prior.domain, backbone="lstm", attention="dva")
        distribution = model(batch.context, batch.x_query)  # shaped [tables, queries, outputs]
    """

    max_features = 2_000
    max_cells = 5_000_000
    inference_dtype = torch.float32
    inference_mode = True
    takes_autocast = True

    def __init__(
        self,
        domain: Domain,
        backbone: str = "transformer",
        attention: str = "va",
        similarity: str = "softmax",
        width: int = 96,
        heads: int = 3,
        depths: Sequence[int] = (1, 1, 1),
        cell_width: int = 24,
        summaries: int = 8,
        slots: int = 16,
        slot_width: int = 8,
        ridge_features: int = 48,
        members: int = 4,
        **part_settings: Any,
    ) -> None:
        super().__init__(replace(domain, scaling="context"))
        sizes = (cell_width, summaries, slots, slot_width, ridge_features)
        if min(width, heads, members, len(depths), *depths, *sizes) < 1:
            raise ValueError("A two-stream PFN needs at least one round, and each of its sizes must be at least 1.")
        settings = NetworkSettings(
            slots * slot_width, domain.max_classes, backbone, similarity, width, sum(depths), heads
        )
        self.network = Network(self.build_rule(attention, settings, part_settings), depths, *sizes)
        self.members = members
        # A rule's own `encode` takes one number of classes for its whole batch.
        self.takes_mixed_batches = self.network.layered

    def compilable(self) -> list[tuple[nn.Module, str]]:
        blocks = [*self.network.exchanges, *self.network.ridges]
        return [(self.network, "row_layer"), *((block, "forward") for block in blocks)]

    def forward_mixed(self, context: Context, classes: Tensor, x: Tensor) -> tuple[Classes, Density]:
        scaler, outputs = Scaler.standard(context.y), context.y.shape[-1]
        y = context.y.where(classes[:, None, None] > 0, scaler(context.y))
        known, rows, categorical, classes = (
            part.repeat_interleave(outputs, 0) for part in (context.x, x, context.categorical_mask(), classes)
        )
        state = self.network.start(known, y.mT.flatten(0, 1), classes, categorical)
        logits, mixture = self.network(state, torch.cat([known, rows], 1), known.shape[1])
        return logits, _density([mixture], scaler, outputs)

    def forward(self, context: Context, x: Tensor) -> Predictive:
        """Training takes the table as it comes, in one pass with its queries."""
        if not self.training:
            return super().forward(context, x)
        classes, density = self.forward_mixed(context, torch.full((len(x),), context.classes, device=x.device), x)
        return Classes(classes.logits[..., : context.classes]) if context.classes else density

    def encode(self, context: Context) -> Encoded:
        """Each output becomes a table of its own."""
        scaler, outputs = None if context.classes else Scaler.standard(context.y), context.y.shape[-1]
        y = (scaler(context.y) if scaler else context.y).mT.flatten(0, 1)
        x, categorical = (part.repeat_interleave(outputs, 0) for part in (context.x, context.categorical_mask()))
        classes, members = torch.full((len(x),), context.classes, device=x.device), []
        # Even the order of the columns would bring y into DVA's queries and keys.
        ordering_y = None if getattr(self.network.rule, "decoupled", False) else y
        for view in views(x, categorical, ordering_y, context.classes, self.members):
            seen = view.of_x(x)
            state = self.network.start(seen, view.of_y(y), classes, categorical.gather(1, view.columns))
            self.network(state, seen, x.shape[1])
            members.append((view, state))
        return Encoded(scaler, outputs, members)

    def answer(self, state: Encoded, x: Tensor) -> Predictive:
        x, log_probabilities, mixtures = x.repeat_interleave(state.outputs, 0), [], []
        for view, member in state.members:
            classes, mixture = self.network(member, view.of_x(x), 0)
            log_probabilities.append(classes.logits[..., view.labels].double().log_softmax(-1))
            mixtures.append(NormalMixture(*(part.double() for part in _components(mixture, view.y_sign))))
        if state.scaler is None:
            return Classes(torch.stack(log_probabilities).logsumexp(0))
        return _density(mixtures, state.scaler, state.outputs)


def _components(mixture: NormalMixture, sign: int = 1) -> tuple[Tensor, Tensor, Tensor]:
    return mixture.logits.log_softmax(-1), mixture.means * sign, mixture.stds


def _density(mixtures: list[NormalMixture], scaler: Scaler, outputs: int) -> Density:
    """The even mixture of these, in y's units. The tables that stood for outputs become outputs again."""
    parts = (torch.cat(own, -1) for own in zip(*map(_components, mixtures), strict=True))
    pooled = NormalMixture(*(part[:, :, 0].unflatten(0, (-1, outputs)).transpose(1, 2) for part in parts))
    return Rescaled(pooled, scaler.shift, scaler.scale)
