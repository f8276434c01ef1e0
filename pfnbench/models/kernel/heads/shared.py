"""What the two heads share."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import mlp
from pfnbench.models.kernel.features import stack
from pfnbench.models.kernel.gram import Moments

DESCRIPTION_WIDTH = 16
READ_AT_ONCE = 4096
# Weights by nearness fall with these powers of the rough kernel's distance.
NEAR_POWER, NEAREST_POWER = 4, 14


@dataclass(frozen=True)
class TrackRecord:
    """How the last solve fares on a sample of the context's rows, each left out in turn."""

    rows: Tensor
    moments: Moments
    shares: Tensor  # [rows]: the rows' weights, which sum to 1
    misfit: Tensor  # the overall scale that the likelihood gives the kernel
    optimism: Tensor  # the log of a factor by which these errors understate those on new rows

    def mean(self, values: Tensor) -> Tensor:
        return self.shares @ values

    def sum(self, values: Tensor) -> Tensor:
        return self.mean(values) * len(self.shares)


class Neighbours(NamedTuple):
    """One value for each way in which a query attends to the track record's rows."""

    alike: Tensor  # rows with nearly the same prediction
    roughly_alike: Tensor
    near: Tensor  # rows nearby under the rough kernel
    nearest: Tensor


class Attended(NamedTuple):
    values: Tensor  # [`Neighbours`, queries, values]
    alike_concentration: Tensor  # [queries, 1]: the sum of the squared weights
    nearest_concentration: Tensor  # [queries, 1]: the largest weight


def relative_variance(moments: Moments, held_out: Moments) -> Tensor:
    return (moments.variance.log() - held_out.variance.log().mean()).clamp(-8, 8) / 2


class Head(nn.Module):
    """One small network for context rows and one for queries. Both also see the table's hidden state."""

    def __init__(self, width: int, row_inputs: int, query_inputs: int, outputs: int) -> None:
        super().__init__()
        self.describe = nn.Linear(width, DESCRIPTION_WIDTH)
        self.row = mlp(row_inputs + DESCRIPTION_WIDTH, width, 2, 0.05)
        self.query = nn.Sequential(
            nn.Linear(query_inputs + DESCRIPTION_WIDTH, width), nn.SiLU(), mlp(width, width, outputs, 0.05)
        )
        self.log_bandwidths = nn.Parameter(torch.tensor([-3.0, -1.0]))

    def _with_table(self, features: Tensor, table_state: Tensor) -> Tensor:
        described = self.describe(functional.rms_norm(table_state, table_state.shape))
        return torch.cat([features, described.expand(*features.shape[:-1], -1)], -1)

    def _read_rows(self, features: Iterable[Tensor], table_state: Tensor, strength: float) -> tuple[Tensor, ...]:
        """The row network's outputs. It reads a few rows at a time, as all its hidden units would not fit in memory."""
        whole = torch.broadcast_tensors(*features)
        size = max(1, READ_AT_ONCE // whole[0][0].numel())
        pieces = zip(*(feature.split(size) for feature in whole), strict=True)
        outputs = [self.row(self._with_table(stack(piece).to(table_state), table_state)) for piece in pieces]
        return (strength * torch.cat(outputs)).unbind(-1)

    def _attend(self, prediction: Tensor, known: Tensor, distance: Tensor, shares: Tensor, values: Tensor) -> Attended:
        """Reads `values` [rows, values] of the track record, whose predictions are `known`.
        `distance` [queries, rows] may cover only its last rows, and then only those are read."""
        last = slice(-distance.shape[1], None)
        prediction, known, shares = (part.to(distance) for part in (prediction, known[last], shares[last]))
        values = values[last]
        # Minus the squared gap, but for a term of the query's own, which normalising would take out anyway.
        likeness = torch.addmm(-known.square().sum(1), prediction, known.T, alpha=2)
        likeness = likeness - likeness.detach().amax(1, keepdim=True)
        closeness = (distance.detach().amin(1, keepdim=True) / distance).log()
        narrow, wide = self.log_bandwidths.exp().to(distance)
        logits = Neighbours(likeness / narrow, likeness / wide, NEAR_POWER * closeness, NEAREST_POWER * closeness)
        # Far weights would be denormal, which is slow.
        weights = [own.clamp_(min=-25).exp_() * shares for own in logits]
        totals = [own.sum(1, keepdim=True) for own in weights]
        read = [(own @ values.to(own) / total).to(values) for own, total in zip(weights, totals, strict=True)]
        concentration = (torch.linalg.vector_norm(weights[0], dim=1, keepdim=True) / totals[0]).square()
        heaviest = weights[-1].amax(1, keepdim=True) / totals[-1]
        return Attended(torch.stack(read), concentration.to(values), heaviest.to(values))
