"""A ridge regression of the targets on learned features of the rows, solved exactly inside the network."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import full_precision, norm
from pfnbench.models.two_stream.exchange import linear

# The features' sizes are learned, which sets the effective penalty.
PENALTY = 32.0
MOST_LEVERAGE = 0.98


class RidgeFit(NamedTuple):
    centre: Tensor  # [tables, 1, features]
    scale: Tensor  # [tables, 1, features]
    inverse: Tensor  # [tables, features, features]
    coefficients: Tensor  # [tables, features, channels]


def solve(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """(FᵀF + λI)⁻¹, and the coefficients. `inv_ex` does not wait for the device to report on it."""
    gram = (features.mT @ features).double()
    # The second term outgrows the rounding errors of a long table's sums.
    penalty = PENALTY + 1e-5 * gram.diagonal(dim1=1, dim2=2).sum(-1)[:, None, None]
    inverse = torch.linalg.inv_ex(gram + penalty * torch.eye(gram.shape[-1], device=gram.device)).inverse
    return inverse.to(features.dtype), (inverse @ (features.mT @ targets).double()).to(features.dtype)


def held_out(features: Tensor, targets: Tensor, fit: RidgeFit) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's prediction, residual and leverage, by a fit without that row.

    The leading rows, as many as `targets` has, are the fit's own. With h their leverage and e their residual, leaving
    one out gives the residual e / (1 - h) and the leverage h / (1 - h). Other rows get a residual of zero.
    """
    known = targets.shape[1]
    padding = (0, 0, 0, features.shape[1] - known)
    prediction = features @ fit.coefficients
    leverage = ((features @ fit.inverse) * features).sum(-1, keepdim=True).clamp(min=0)
    own_share = functional.pad(leverage[:, :known].clamp(max=MOST_LEVERAGE), padding)
    residual = functional.pad(targets - prediction[:, :known], padding) / (1 - own_share)
    return prediction - own_share * residual, residual, leverage / (1 - own_share)


class Ridge(nn.Module):
    """Attention can only average targets. This gives each row a linear fit's prediction, residual and leverage too."""

    def __init__(self, width: int, features: int, channels: int) -> None:
        super().__init__()
        self.to_features, self.to_log_scale = linear(width, features), linear(width, features, 0.1, bias=True)
        self.to_row = linear(2 * channels + 1, width, 1.5)

    def forward(self, rows: Tensor, targets: Tensor, fit: RidgeFit | None) -> tuple[Tensor, Tensor, RidgeFit]:
        """An update of `rows` [tables, rows, width], and each row's prediction. Without a `fit`, one is made."""
        normed, known = norm(rows), targets.shape[1]
        features = self.to_features(normed).to(targets.dtype)
        with full_precision(rows):
            if fit is None:
                centre = features[:, :known].mean(1, keepdim=True)
                scale = (2 * torch.tanh(self.to_log_scale(normed[:, :known].mean(1, keepdim=True)) / 2)).exp()
                features = (features - centre) * scale
                fit = RidgeFit(centre, scale, *solve(features[:, :known], targets))
            else:
                features = (features - fit.centre) * fit.scale
            prediction, residual, leverage = held_out(features, targets, fit)
        return self.to_row(torch.cat([prediction, residual, 2 * leverage.log1p()], -1)), prediction, fit
