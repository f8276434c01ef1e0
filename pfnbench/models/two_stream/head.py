"""From a query's token and its estimates of the target to class logits and a mixture of normals."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import full_precision, norm
from pfnbench.models.distributions import Classes, NormalMixture
from pfnbench.models.two_stream.exchange import linear
from pfnbench.models.two_stream.features import NUMBER_CHANNELS, channel_count

COMPONENTS = 6
# In units of y's spread.
SMALLEST_STD = 0.005
# A class that no neighbour has stays possible.
SMALLEST_VOTE = 0.003


class Head(nn.Module):
    """Starts as an even blend of the votes and the ridge's prediction, and learns how far to trust each."""

    def __init__(self, width: int, heads: int, max_classes: int) -> None:
        super().__init__()
        self.sizes = [heads, 1, max_classes, COMPONENTS, COMPONENTS, COMPONENTS]
        self.hidden = linear(width + (heads + 1) * channel_count(max_classes), 2 * width, bias=True)
        self.output = linear(2 * width, sum(self.sizes), 0.05, bias=True)

    def forward(self, rows: Tensor, votes: Tensor, fitted: Tensor, classes: Tensor) -> tuple[Classes, NormalMixture]:
        """Both kinds of answer; the mixture is over standardised y, with the shape [tables, queries, 1].

        Args:
            rows: [tables, queries, width].
            votes: [tables, queries, heads, channels], each attention head's mean of the context's targets.
            fitted: [tables, queries, channels], the ridge's prediction.
            classes: [tables].
        """
        votes = votes.to(fitted.dtype)
        hidden = functional.silu(self.hidden(torch.cat([norm(rows), votes.flatten(2), fitted], -1)))
        with full_precision(rows):
            outputs = self.output(hidden.to(fitted.dtype))
        vote_trust, ridge_trust, logits, weights, means, log_stds = outputs.split(self.sizes, -1)
        vote_trust, fitted = (vote_trust + 0.5 / votes.shape[2])[..., None], (ridge_trust + 0.5) * fitted

        log_votes = (votes[..., NUMBER_CHANNELS:].clamp(min=0) + SMALLEST_VOTE).log()
        logits = 2 * (logits + fitted[..., NUMBER_CHANNELS:]) + (vote_trust * log_votes).sum(2)
        unused = torch.arange(logits.shape[-1], device=logits.device) >= classes[:, None, None]

        means = means + fitted[..., :1] + (vote_trust * votes[..., :1]).sum(2)
        # The components start with different widths, so that they do not stay alike.
        stds = (log_stds.clamp(max=4) + torch.linspace(-1.2, 0.3, COMPONENTS, device=rows.device)).exp() + SMALLEST_STD
        mixture = NormalMixture(weights[:, :, None], means[:, :, None], stds[:, :, None])
        return Classes(logits.masked_fill(unused, -1e4)), mixture
