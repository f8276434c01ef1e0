"""Context rows that can lend a value to a row with a gap, as in hot-deck imputation."""

import torch
from torch import Tensor

MOST_DONORS = 2000
AVERAGED_DONORS = 10


class Donors:
    """A good donor resembles the row in the features that are correlated with the missing ones.

    `features` [rows, features] are the context's numbers and categories, NaN where the cell is missing.
    """

    def __init__(self, features: Tensor) -> None:
        self.centre = features.nanmean(0).nan_to_num()
        self.scale = (features - self.centre).square().nanmean(0).nan_to_num().clamp(min=1e-6).sqrt()
        self.present = (~features.isnan()).to(features)
        self.z = ((features - self.centre) / self.scale).nan_to_num()

    def nearest(self, features: Tensor, wanted: Tensor, count: int) -> Tensor:
        """[rows, count]: each row's best donors for its `wanted` features."""
        z, asked = (features - self.centre) / self.scale, wanted.any(0)
        correlation = self.z[:, asked].T @ self.z / len(self.z)
        relevance = wanted[:, asked].to(z) @ correlation.square().square() * ~z.isnan()
        distance = relevance @ (self.z.square() + 1 - self.present).T - 2 * (relevance * z.nan_to_num()) @ self.z.T
        distance = distance / (relevance.sum(1, keepdim=True) + 1e-12)
        lacking = wanted[:, asked].to(z) @ (1 - self.present[:, asked]).T / wanted.sum(1, keepdim=True).clamp(min=1)
        # Ties go to the earlier donor, not to rounding, which would depend on the other rows.
        place = torch.arange(len(self.z)).to(z) / len(self.z)
        return (distance + 10 * lacking + 1e-5 * place).topk(min(count, len(self.z)), largest=False).indices

    def expected(self, features: Tensor, wanted: Tensor) -> Tensor:
        """`features`, with each `wanted` one replaced by the mean of its nearest donors'."""
        rows = wanted.any(1).nonzero()[:, 0]
        if not len(rows):
            return features
        donors = self.nearest(features[rows], wanted[rows], AVERAGED_DONORS)
        chosen = self.z.new_zeros(len(rows), len(self.z)).scatter(1, donors, 1)
        mean = self.centre + self.scale * (chosen @ self.z) / (chosen @ self.present + 1)
        return features.index_copy(0, rows, torch.where(wanted[rows], mean, features[rows]))
