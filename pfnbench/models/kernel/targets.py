"""The columns that the kernel regresses on."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.models.distributions import LOG_ROOT_TWO_PI
from pfnbench.models.kernel.gram import Moments


@dataclass(frozen=True)
class Warp:
    """y -> standardised asinh((y - centre) / width): from the identity to a logarithm, for skewed or outlying y."""

    centre: Tensor
    width: Tensor
    mean: Tensor
    std: Tensor
    low: Tensor
    high: Tensor

    def invert(self, warped: Tensor) -> tuple[Tensor, Tensor]:
        """y and dy/dwarped. Past the context's range the inverse goes on straight, so it cannot explode."""
        inside = warped.clamp(self.low, self.high)
        angle = inside * self.std + self.mean
        slope = self.width * angle.cosh() * self.std
        return self.centre + self.width * angle.sinh() + slope * (warped - inside), slope


class RegressionTargets:
    """Standardised y under each of a few warps; the first is the identity."""

    classes = 0

    def __init__(self, y: Tensor, warped: bool = True) -> None:
        self.y, self.standardised, self.extra_noise = y, y[:, None], torch.zeros_like(y)
        low, high, median = y.min(), y.max(), y.median()
        margins = y.new_tensor([2.0, 0.6, 0.15, 0.03])
        below, above = (-low).clamp(min=0.05), high.clamp(min=0.05)
        spread = (y - median).abs().median().clamp(min=0.05)
        self.centres = torch.cat([y.new_zeros(1), low - margins * below, high + margins[:3] * above, median.expand(2)])
        self.widths = torch.cat([y.new_tensor([50]), margins * below, margins[:3] * above, spread * margins[:2] * 3])
        scaled = (y[:, None] - self.centres) / self.widths
        angles = scaled.asinh()
        self.means, self.stds = angles.mean(0), angles.std(0, correction=0).clamp(min=1e-6)
        self.candidates = (angles - self.means) / self.stds
        self.log_slopes = -(self.widths * self.stds).log() - 0.5 * scaled.square().log1p()
        self.chosen, self.warped = 0, warped

    def choose(self, precision: Tensor) -> None:
        """Take the warp with the highest marginal likelihood; a warp must earn its place over the identity."""
        rows = len(precision)
        candidates = self.candidates[:rows].to(precision)
        misfit = (candidates * (precision @ candidates)).sum(0).clamp(min=1e-12)
        evidence = self.log_slopes[:rows].sum(0) - 0.5 * rows * misfit.log()
        evidence[0] += 3 + 0.01 * rows
        self.chosen = int(evidence.argmax()) if self.warped else 0

    def misfit(self, coefficients: Tensor) -> Tensor:
        """The best overall scale, which is profiled out: the kernel's weights are all relative."""
        return (coefficients * self.columns[: len(coefficients)].to(coefficients)).mean().clamp(min=1e-6)

    def errors(self, held_out: Moments) -> Tensor:
        """Each leading row's squared error, under the current warp."""
        return (self.columns[: len(held_out.mean)] - held_out.mean).square()[:, 0]

    @property
    def columns(self) -> Tensor:
        return self.candidates[:, self.chosen, None]

    @property
    def warp(self) -> Warp:
        centre, width, mean, std = (
            values[self.chosen] for values in (self.centres, self.widths, self.means, self.stds)
        )
        return Warp(centre, width, mean, std, self.columns.min(), self.columns.max())


def class_logits(moments: Moments) -> Tensor:
    """Log probabilities: each class's chance of lying above zero, in a logistic approximation, normalised."""
    return functional.logsigmoid(1.8 * moments.score.clamp(-8, 8)).log_softmax(1)


class ClassTargets:
    """Labels as noisy readings of one latent function a class, refitted each round by expectation propagation.

    A label says only on which side of zero its function lies. So a row that the others already classify well becomes
    a vague reading, and the kernel is spent on the boundary. Classes share each row's variance, and so one solve.
    """

    chosen = 0

    def __init__(self, labels: Tensor, classes: int, dtype: torch.dtype) -> None:
        self.classes = classes
        self.one_hot = functional.one_hot(labels, classes).to(dtype)
        self.shares = (self.one_hot.sum(0) + 0.5) / (len(labels) + 0.5 * max(2, classes))
        centred = self.one_hot - self.one_hot.mean(0)
        self.standardised = centred / centred.square().sum(1).mean().sqrt().clamp(min=1e-3)
        self.columns, self.extra_noise = torch.zeros_like(centred), torch.zeros_like(centred[:, 0])
        self.revise(Moments(torch.special.ndtri(self.shares).expand_as(centred), torch.ones_like(self.extra_noise)))

    def revise(self, held_out: Moments) -> None:
        """New readings for the leading rows, given their predictions from the other rows."""
        rows = len(held_out.mean)
        side, std = 2 * self.one_hot[:rows] - 1, held_out.variance.sqrt()[:, None]
        margin = (side * held_out.mean / std).clamp(-6, 6)
        pull = (-0.5 * margin.square() - LOG_ROOT_TWO_PI - torch.special.log_ndtr(margin)).exp()
        curvature = pull * (margin + pull)
        shared = curvature.amax(1, keepdim=True).clamp(0.004, 0.9)
        self.columns[:rows] = held_out.mean + side * std * pull / shared
        self.extra_noise[:rows] = held_out.variance * (1 / shared[:, 0] - 1)
        self.active_classes = (curvature.sum() / curvature.amax(1).sum()).clamp(min=1)

    def choose(self, precision: Tensor) -> None:
        """Labels have no warp to choose."""

    def misfit(self, coefficients: Tensor) -> Tensor:
        return self.active_classes.to(coefficients)

    def errors(self, held_out: Moments) -> Tensor:
        """Each leading row's log loss."""
        return -(self.one_hot[: len(held_out.mean)] * class_logits(held_out)).sum(1)


Targets = RegressionTargets | ClassTargets
