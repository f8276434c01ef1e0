"""From a query's token and its estimates of the target to class logits and a mixture of normals."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import full_precision, norm
from pfnbench.models.distributions import Classes, NormalMixture
from pfnbench.models.two_stream.exchange import linear
from pfnbench.models.two_stream.features import NUMBER_CHANNELS, Targets, channel_count

COMPONENTS = 6
# In units of y's spread.
SMALLEST_STD = 0.005
# A class that no neighbour has stays possible.
SMALLEST_VOTE = 0.003
# A fit that leaves less than this share of the variance is no surer of a class.
LEAST_UNEXPLAINED = 0.03
# How sharply a fitted probability bends towards zero.
BEND = 20


def _ridge_logits(fitted: Tensor, noise: Tensor, targets: Targets) -> Tensor:
    """The classes' logits by the ridge. As in linear discriminant analysis, they grow as its residuals shrink."""
    shares, scale, fitted, noise, centred = (
        part[..., NUMBER_CHANNELS:]
        for part in (targets.scaler.shift, targets.scaler.scale, fitted, noise, targets.centred)
    )
    variance = centred.square().mean(1, keepdim=True).sum(-1, keepdim=True)
    unexplained = noise.sum(-1, keepdim=True) / (variance + 0.01) + LEAST_UNEXPLAINED
    return (functional.softplus(shares + scale * fitted, BEND) + SMALLEST_VOTE).log() * unexplained.rsqrt()


class Head(nn.Module):
    """Starts as a blend of the votes and the ridge's prediction, and learns how far to trust each."""

    def __init__(self, width: int, heads: int, max_classes: int) -> None:
        super().__init__()
        self.sizes = [heads, heads, 1, max_classes, COMPONENTS, COMPONENTS, COMPONENTS]
        self.hidden = linear(width + 2 * (heads + 1) * channel_count(max_classes), 2 * width, bias=True)
        self.output = linear(2 * width, sum(self.sizes), 0.05, bias=True)

    def forward(
        self, rows: Tensor, votes: Tensor, fitted: Tensor, noise: Tensor, targets: Targets, classes: Tensor
    ) -> tuple[Classes, NormalMixture]:
        """Both kinds of answer; the mixture is over standardised y, with the shape [tables, queries, 1].

        Args:
            rows: [tables, queries, width].
            votes: [tables, queries, heads, 2 × channels], each attention head's mean of the context's targets, and
                of the ridge's standardised residuals.
            fitted: [tables, queries, channels], the ridge's prediction.
            noise: [tables, 1, channels], the variance of its residuals.
            targets: Of the context.
            classes: [tables].
        """
        votes, spread = votes.to(fitted.dtype), noise.sqrt()
        inputs = [norm(rows), votes.flatten(2), fitted, spread.expand_as(fitted)]
        hidden = functional.silu(self.hidden(torch.cat(inputs, -1)))
        with full_precision(rows):
            outputs = self.output(hidden.to(fitted.dtype))
        vote_trust, residual_trust, ridge_trust, logits, weights, means, log_stds = outputs.split(self.sizes, -1)
        vote_trust, residual_trust = (
            (trust + 0.5 / votes.shape[2])[..., None] for trust in (vote_trust, residual_trust)
        )
        votes, residuals = votes.chunk(2, -1)
        fitted = fitted + spread * (residual_trust * residuals).sum(2)

        scores = (0.5 + ridge_trust) * _ridge_logits(fitted, noise, targets)
        log_votes = (votes[..., NUMBER_CHANNELS:].clamp(min=0) + SMALLEST_VOTE).log()
        logits = 2 * logits + scores + (vote_trust * log_votes).sum(2)
        unused = torch.arange(logits.shape[-1], device=logits.device) >= classes[:, None, None]

        fitted, spread = fitted[..., :1], spread[..., :1]
        towards_votes = ((vote_trust - 0.35 / votes.shape[2]) * (votes[..., :1] - fitted[:, :, None])).sum(2)
        means = fitted + spread * (means + towards_votes + ridge_trust * fitted)
        # The components start with different widths, so that they do not stay alike.
        log_stds = log_stds.clamp(max=4) + torch.linspace(-1.0, 0.5, COMPONENTS, device=rows.device)
        mixture = NormalMixture(
            *(part[:, :, None] for part in (weights, means, spread * log_stds.exp() + SMALLEST_STD))
        )
        return Classes(logits.masked_fill(unused, -1e4)), mixture
