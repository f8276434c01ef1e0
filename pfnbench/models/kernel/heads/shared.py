"""What the two heads share."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import mlp
from pfnbench.models.kernel.gram import Moments

DESCRIPTION_WIDTH = 16
# Weights by nearness fall with these powers of the rough kernel's distance.
NEAR_POWER, NEAREST_POWER = 4, 14


@dataclass(frozen=True)
class TrackRecord:
    """How the last solve fares on the context's last rows, each left out in turn."""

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

    def _attention(self, prediction: Tensor, known: Tensor, distance: Tensor, shares: Tensor) -> Tensor:
        """Weights [`Neighbours`, queries, rows] over the track record, whose predictions are `known`."""
        gap = prediction.square().sum(1, keepdim=True) + known.square().sum(1) - 2 * prediction @ known.T
        narrow, wide = self.log_bandwidths.exp()
        log_distance = distance.log()
        logits = torch.stack(
            Neighbours(gap / -narrow, gap / -wide, -NEAR_POWER * log_distance, -NEAREST_POWER * log_distance)
        )
        logits = logits + shares.log()
        # Far weights would be denormal, which is slow.
        return (logits - logits.detach().amax(-1, keepdim=True)).clamp(min=-25).softmax(-1)
