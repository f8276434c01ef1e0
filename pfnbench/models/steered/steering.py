"""The network that turns evidence into the next kernel. Untrained, it follows the evidence's own proposal."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pfnbench.models.base import mlp
from pfnbench.models.steered.evidence import Evidence
from pfnbench.models.steered.kernel import Kernel, Scales

# The bounds of the scales.
LOWEST, HIGHEST = (-12, -32, -32, -32, -1.5), (10, 6, 6, 3, 3)
LARGEST_SHIFTS = (4, 4, 4, 4, 1.5)
START_GAIN = 0.05


class Mixture(NamedTuple):
    """The logit, before training, of each part of the metric."""

    steered: float
    diagonal: float
    isotropic: float


class Steering(nn.Module):
    """Three small networks: one for the table, one shared by the inputs, and one shared by the metric's directions.

    So it takes any number of inputs and outputs, in any order.
    """

    def __init__(self, features: int, input_features: int, width: int, mixture: Mixture) -> None:
        super().__init__()
        self.mixture = mixture
        self.embed_inputs = mlp(input_features, width // 2, width // 4)
        self.summarise = nn.Sequential(mlp(features + width // 4, width, width), nn.SiLU())
        self.for_table = mlp(width, width, 2 * len(Scales._fields) + len(mixture) + 2, START_GAIN)
        self.brief = nn.Linear(width, width // 4)
        self.for_inputs = mlp(input_features + width // 4, width // 2, 3, START_GAIN)
        self.for_directions = mlp(1 + width // 4, width // 2, 1, START_GAIN)

    def forward(self, evidence: Evidence, covariance: Tensor) -> tuple[Kernel, Tensor]:
        """The next kernel, and a summary of the evidence [width]. `covariance` is that of the inputs."""
        like, count = self.brief.weight, len(Scales._fields)
        inputs = evidence.input_features.to(like)
        summary = self.summarise(torch.cat([evidence.features.to(like), self.embed_inputs(inputs).mean(0)]))
        shifts, gains, logits, (turning, selecting) = self.for_table(summary).double().split([count, count, 3, 2])
        brief = self.brief(summary).expand(len(inputs), -1)
        stretch, diagonal_stretch, relevance = self.for_inputs(torch.cat([inputs, brief], 1)).double().T
        steps = evidence.direction_steps
        bend = self.for_directions(torch.cat([steps.asinh()[:, None].to(like), brief], 1)).double()[:, 0]

        scales = (
            evidence.scales
            + (1 + gains) * evidence.scale_steps
            + shifts.new_tensor(LARGEST_SHIFTS) * (shifts / 2).tanh()
        )
        scales = scales.clamp(scales.new_tensor(LOWEST), scales.new_tensor(HIGHEST))
        relevance = evidence.relevance + (1 + selecting) * evidence.relevance_steps + relevance

        lengths = (turning.tanh().exp() * steps + bend).softmax(0).sqrt()
        directions = stretch.softmax(0).sqrt()[:, None] * evidence.directions * lengths
        steered = directions @ directions.T
        diagonal = steered.diagonal() * diagonal_stretch.softmax(0)
        variances = covariance.diagonal()
        # The isotropic part never vanishes: it keeps the metric definite, and lets a lost direction come back.
        shares = (2 * logits + logits.new_tensor(self.mixture)).softmax(0) + 1e-7
        metric = shares[0] * steered / (steered * covariance).sum()
        metric = metric + (shares[1] * diagonal / (diagonal @ variances) + shares[2] / variances.sum()).diag()
        return Kernel(Scales(*scales), relevance.log_softmax(0), torch.linalg.cholesky(metric)), summary
