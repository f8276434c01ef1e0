"""A ridge regression of the targets, solved exactly inside the network.

Its features are learned from the rows' tokens. Each column adds one more, its term of an additive model.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import full_precision, norm
from pfnbench.models.two_stream.exchange import bounded_scale, linear
from pfnbench.models.two_stream.features import BASIS_FUNCTIONS

# The features' sizes are learned, which sets the effective penalty.
PENALTY = 32.0
MOST_LEVERAGE = 0.98
# Added to the variance of the residuals, which is zero for the channels that a table does not use.
LEAST_NOISE = 0.002
# A column's term starts as its z-score, plus the mean target of its equals, which is all that a category has.
FIRST_TERM = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0)


class RidgeFit(NamedTuple):
    """What the context decides. Queries need no more."""

    term_weights: Tensor  # [tables, columns, BASIS_FUNCTIONS, 1]
    centre: Tensor  # [tables, 1, features]
    scale: Tensor  # [tables, 1, features]
    inverse: Tensor  # [tables, features, features]
    coefficients: Tensor  # [tables, features, channels]
    noise: Tensor  # [tables, 1, channels]: the variance of the context's residuals


class Estimate(NamedTuple):
    """Each is [tables, rows, channels]. Residuals are in units of their standard deviation over the context."""

    prediction: Tensor
    residual: Tensor


def solve(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """(FᵀF + λI)⁻¹, and the coefficients. `cholesky_ex` does not wait for the device to report on it."""
    gram = (features.mT @ features).double()
    identity = torch.eye(gram.shape[-1], device=gram.device, dtype=gram.dtype)
    # The second term outgrows the rounding errors of a long table's sums.
    penalty = PENALTY + 1e-5 * (gram * identity).sum((1, 2), keepdim=True)
    root = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(gram + penalty * identity).L, identity, upper=False)
    inverse = root.mT @ root
    return inverse.to(features.dtype), (inverse @ (features.mT @ targets).double()).to(features.dtype)


def held_out(features: Tensor, targets: Tensor, inverse: Tensor, coefficients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's prediction, residual and leverage, by a fit without that row.

    The leading rows, as many as `targets` has, are the fit's own. With h their leverage and e their residual, leaving
    one out gives the residual e / (1 - h) and the leverage h / (1 - h). Other rows get a residual of zero.
    """
    known = targets.shape[1]
    padding = (0, 0, 0, features.shape[1] - known)
    prediction = features @ coefficients
    leverage = ((features @ inverse) * features).sum(-1, keepdim=True).clamp(min=0)
    own_share = functional.pad(leverage[:, :known].clamp(max=MOST_LEVERAGE), padding)
    residual = functional.pad(targets - prediction[:, :known], padding) / (1 - own_share)
    return prediction - own_share * residual, residual, leverage / (1 - own_share)


def importance(fit: RidgeFit, features: Tensor) -> Tensor:
    """[tables, features, 2]: the variance that each feature explains, and its squared t statistic, on log scales."""
    squares = fit.coefficients.square().sum(-1)
    explained = squares * features.square().mean(1)
    uncertainty = fit.inverse.diagonal(dim1=1, dim2=2) * fit.noise.sum(-1)
    return torch.stack([(100 * explained).log1p(), (squares / uncertainty).log1p()], -1) / 2


class Ridge(nn.Module):
    """Attention can only average targets. This gives each row a linear fit's prediction, residual and leverage too,
    and tells each column how much it matters beside the others."""

    def __init__(self, width: int, cell_width: int, features: int, channels: int) -> None:
        super().__init__()
        self.to_features, self.to_log_scale = linear(width, features), linear(width, features, 0.1, bias=True)
        self.to_term_weights = linear(cell_width, BASIS_FUNCTIONS + 1, 0.1, bias=True)
        self.to_term_weights.bias.data[:BASIS_FUNCTIONS] = torch.tensor(FIRST_TERM)
        self.to_row, self.to_column = linear(3 * channels + 2, width, 1.5), linear(2, cell_width, 0.5)

    def forward(
        self, rows: Tensor, basis: Tensor, summaries: Tensor, targets: Tensor, fit: RidgeFit | None
    ) -> tuple[Tensor, Tensor, Estimate, RidgeFit]:
        """An update of `rows` [tables, rows, width], and the columns' new summaries.

        Without a `fit`, one is made from the leading rows, as many as `targets` has. `basis` is `additive_basis`.
        """
        normed, known, columns = norm(rows), targets.shape[1], basis.shape[1]
        learned = self.to_features(normed).to(targets.dtype)
        with full_precision(rows):
            weights = fit.term_weights if fit else self._term_weights(summaries.to(targets.dtype))
            features = torch.cat([(weights * basis).sum(2).mT, learned], -1)
            if fit is None:
                log_scale = functional.pad(self.to_log_scale(normed[:, :known].mean(1, keepdim=True)), (columns, 0))
                centre, scale = features[:, :known].mean(1, keepdim=True), bounded_scale(log_scale, 2.0)
                features = (features - centre) * scale
                solution = solve(features[:, :known], targets)
                prediction, residual, leverage = held_out(features, targets, *solution)
                noise = residual[:, :known].square().mean(1, keepdim=True) + LEAST_NOISE
                fit = RidgeFit(weights, centre, scale, *solution, noise)
                summaries = summaries + self.to_column(importance(fit, features[:, :known])[:, :columns, None])
            else:
                features = (features - fit.centre) * fit.scale
                prediction, residual, leverage = held_out(features, targets, fit.inverse, fit.coefficients)
            residual = residual * fit.noise.rsqrt()
        surprise = residual.square().sum(-1, keepdim=True).log1p()
        news = [prediction, 0.5 * residual, fit.noise.sqrt().expand_as(residual), 0.5 * surprise, 2 * leverage.log1p()]
        return self.to_row(torch.cat(news, -1)), summaries, Estimate(prediction, residual), fit

    def _term_weights(self, summaries: Tensor) -> Tensor:
        weights, log_relevance = self.to_term_weights(norm(summaries.mean(2))).split([BASIS_FUNCTIONS, 1], -1)
        return (weights * bounded_scale(log_relevance))[..., None]
