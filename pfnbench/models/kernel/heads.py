"""Step 4: reweight the context's rows for the last solve, then turn its means and variances into a distribution.

The solve also predicts context rows with each one left out. A query reads how those predictions fared for rows
like it, which calibrates the head on the table at hand.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import mlp
from pfnbench.models.distributions import Classes, NormalMixture
from pfnbench.models.kernel.gram import Moments
from pfnbench.models.kernel.targets import ClassTargets, RegressionTargets, class_logits
from pfnbench.models.scaling import soft_clip

COMPONENTS = 3


def _features(*parts: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(*parts), -1)


def _relative_variance(moments: Moments, held_out: Moments) -> Tensor:
    return (moments.variance.log() - held_out.variance.log().mean()).clamp(-8, 8)[:, None] / 2


def _attention(prediction: Tensor, held_out: Tensor, bandwidths: Tensor, distance: Tensor) -> Tensor:
    """Weights [4, queries, context]: two by likeness of prediction, two by nearness under the rough kernel."""
    gap = prediction.square().sum(1, keepdim=True) + held_out.square().sum(1) - 2 * prediction @ held_out.T
    nearness = distance.log()
    logits = torch.stack([gap / -bandwidths[0], gap / -bandwidths[1], -4 * nearness, -14 * nearness])
    # Far weights would be denormal, which is slow.
    return (logits - logits.detach().amax(-1, keepdim=True)).clamp(min=-25).softmax(-1)


class Head(nn.Module):
    """What the two heads share: networks that see each row's features beside the table's state."""

    def __init__(self, width: int, row_inputs: int, query_inputs: int, outputs: int) -> None:
        super().__init__()
        self.describe = nn.Linear(width, 16)
        self.row = mlp(row_inputs + 16, width, 2, 0.05)
        self.query = nn.Sequential(nn.Linear(query_inputs + 16, width), nn.SiLU(), mlp(width, width, outputs, 0.05))
        self.log_bandwidths = nn.Parameter(torch.tensor([-3.0, -1.0]))

    def _with_table(self, features: Tensor, table: Tensor) -> Tensor:
        described = self.describe(functional.rms_norm(table, table.shape))
        return torch.cat([features, described.expand(*features.shape[:-1], -1)], -1)


class ClassHead(Head):
    """Shared across classes, so it takes any number of them."""

    def __init__(self, width: int) -> None:
        super().__init__(width, row_inputs=8, query_inputs=19, outputs=3)

    def reweight(
        self, targets: ClassTargets, held_out: Moments, table: Tensor, strength: float
    ) -> tuple[Tensor, Tensor]:
        """Corrections to expectation propagation's readings: new targets, and a noise factor for each row."""
        score, label = held_out.score.asinh(), targets.one_hot
        own = (score * label).sum(1, keepdim=True)
        margin = own - (score - 1e3 * label).amax(1, keepdim=True).clamp(min=-5)
        error = targets.errors(held_out).mean().add(1e-4).log() / 3
        variance = _relative_variance(held_out, held_out)
        rarity = targets.shares.log() / 3
        features = _features(label * 2 - 1, score, own, margin / 2, variance, error, rarity, label @ rarity[:, None])
        shift, log_noise = (strength * self.row(self._with_table(features, table))).unbind(-1)
        columns = targets.columns + shift * held_out.variance.sqrt()[:, None]
        return columns, (4 * torch.tanh((log_noise * label).sum(1) / 2)).exp()

    def forward(
        self, targets: ClassTargets, query: Moments, held_out: Moments, distance: Tensor, table: Tensor
    ) -> Classes:
        label = targets.one_hot[-len(held_out.mean) :]
        logits, known_logits = class_logits(query), class_logits(held_out)
        share, known = logits.exp(), known_logits.exp()

        # One Newton step for the temperature on the held-out predictions says whether they are too sure.
        centred = known_logits - (known * known_logits).sum(1, keepdim=True)
        timidity = ((label * centred).sum() / ((known * centred.square()).sum() + 5)).mul(3).asinh()

        weights = _attention(share, known, self.log_bandwidths.exp(), distance)
        residuals, mistakes = weights @ (label - known), weights[2:] @ (label - known).square()
        features = _features(
            share * 2,
            query.score.clamp(-8, 8) / 2,
            logits / 3,
            timidity,
            ((label - known).sum(0) / ((known * (1 - known)).sum(0) + 2)).asinh(),
            targets.shares.log() / 2,
            ((label - known).square().mean(0) / (targets.shares * (1 - targets.shares)) + 1e-2).log() / 2,
            _relative_variance(query, held_out),
            (label - known).square().sum(1).mean().add(1e-4).log() / 3,
            weights[0].square().sum(1, keepdim=True).log() / 3,
            weights[3].amax(1, keepdim=True),
            *(weights[2:] @ label + 0.01).log() / 2,
            *residuals * 4,
            *(mistakes + 0.003).log() / 3,
        )
        shift, gain, trust = self.query(self._with_table(features, table)).unbind(-1)
        gain = (gain + torch.sigmoid(2 * trust) * timidity / 3).mean(1, keepdim=True)
        return Classes(logits * gain.clamp(max=2).exp() + 2 * shift)


class RegressionHead(Head):
    """Blends the fits of plain and of warped y with local corrections, and gives a mixture of normals."""

    def __init__(self, width: int) -> None:
        super().__init__(width, row_inputs=5, query_inputs=26, outputs=3 * COMPONENTS + 7)

    def reweight(
        self, targets: RegressionTargets, held_out: Moments, table: Tensor, strength: float
    ) -> tuple[Tensor, Tensor]:
        """Columns (warped y, plain y) and a noise factor for each row, which tames outliers."""
        residual = targets.columns - held_out.mean
        typical = residual.abs().mean() + 1e-4
        surprise = residual / held_out.variance.sqrt()[:, None]
        surprise = (surprise / (surprise.abs().mean() + 1e-6)).asinh()
        variance = _relative_variance(held_out, held_out)
        features = _features(surprise, surprise.abs(), held_out.mean.asinh(), variance, typical.log() / 2)
        shift, log_noise = (strength * self.row(self._with_table(features, table))).unbind(-1)
        columns = torch.cat([targets.columns + shift * typical, targets.y[:, None]], 1)
        return columns, (4 * torch.tanh(log_noise[:, 0])).exp()

    def forward(
        self, targets: RegressionTargets, query: Moments, held_out: Moments, distance: Tensor, table: Tensor
    ) -> NormalMixture:
        y, warp = targets.y[-len(held_out.mean) :], targets.warp
        centre, slope = warp.invert(query.mean[:, 0])
        known, known_slope = warp.invert(held_out.mean[:, 0])
        residual = y - known
        warped_error = (targets.columns[-len(y) :, 0] - held_out.mean[:, 0]) / held_out.variance.sqrt()
        unit = warped_error.square().mean().add(1e-8).sqrt()
        scale = slope * unit * query.variance.sqrt() + 1e-4
        known_scale = known_slope * unit * held_out.variance.sqrt() + 1e-4
        surprise = residual / known_scale

        weights = _attention(query.mean[:, :1], held_out.mean[:, :1], self.log_bandwidths.exp(), distance)
        reads = weights @ torch.stack([residual, y, surprise.abs().clamp(max=10), surprise.clamp(-2, 2)], 1)
        bounded = centre.clamp(targets.y.min(), targets.y.max())
        corrections = torch.stack(
            [query.mean[:, 1] - centre, bounded - centre, *reads[:3, :, 0], *reads[2:, :, 1] - centre], 1
        )
        error = residual.square().mean() + 1e-8
        features = _features(
            *(corrections.T / scale).asinh(),
            *(reads[..., 2] + 0.05).log(),
            *reads[..., 3],
            query.mean[:, 0].asinh(),
            _relative_variance(query, held_out)[:, 0],
            error.log() / 4,
            ((y - held_out.mean[:, 1]).square().mean().add(1e-8) / error).log().mul(5).asinh(),
            (scale.square() / error).log() / 3,
            slope.log() / 2,
            surprise.clamp(-8, 8).pow(3).mean().asinh(),
            (surprise.abs().median() + 0.02).log(),
            ((centre - targets.y.min()) / scale).asinh() / 3,
            ((targets.y.max() - centre) / scale).asinh() / 3,
            weights[0].square().sum(1).log() / 3,
        )
        logits, offsets, log_stds, blend = self.query(self._with_table(features, table)).split(
            [COMPONENTS] * 3 + [7], 1
        )
        # Within a few standard deviations: where the fit is nearly exact, a trace of a crude estimate would ruin it.
        corrections = scale[:, None] * soft_clip(corrections / scale[:, None], 5.0)
        location = centre + (corrections * (blend.tanh() + blend.new_tensor([0.3, 0, 0, 0, 0, 0, 0]))).sum(1)
        means = location[:, None] + scale[:, None] * offsets
        stds = scale[:, None] * (2 * log_stds + log_stds.new_tensor([-0.7, -0.1, 0.7])).clamp(-4, 5).exp()
        return NormalMixture(2 * logits + logits.new_tensor([0, 0.5, -1.5]), means, stds)
