"""The columns that the kernel regresses on."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.models.distributions import LOG_ROOT_TWO_PI
from pfnbench.models.kernel.gram import Moments
from pfnbench.models.kernel.warp import Warp

# How far a warp's centre lies outside the range of y, relative to that side's reach: the nearer, the more like a log.
MARGINS = (2.0, 0.6, 0.15, 0.03)
# So wide that the warp is the identity.
STRAIGHT_WIDTH = 50.0


@dataclass(frozen=True)
class RegressionTargets:
    """Standardised y under each of a few warps, of which the first is the identity and one is `chosen`."""

    y: Tensor  # [rows]
    warps: list[Warp]
    candidates: Tensor  # [rows, warps]
    log_slopes: Tensor  # [rows, warps]: log dwarped/dy
    chosen: int = 0
    classes = 0

    @classmethod
    def of(cls, y: Tensor, warped: bool = True, floor: float = -torch.inf) -> "RegressionTargets":
        """The warps are for a right skew, for a left skew, and for outliers on both sides."""
        low, high, median, margins = y.min(), y.max(), y.median(), y.new_tensor(MARGINS)
        right, left = margins * (-low).clamp(min=0.05), margins[:3] * high.clamp(min=0.05)
        both = (
            3
            * margins[:2]
            * (y - median).abs().quantile(0.75).clamp(min=1e-6).minimum((y - median).abs().median().clamp(min=0.05))
        )
        count = None if warped else 1
        centres = torch.cat([y.new_zeros(1), low - right, high + left, median.expand(2)])[:count]
        widths = torch.cat([y.new_tensor([STRAIGHT_WIDTH]), right, left, both])[:count]
        scaled = (y[:, None] - centres) / widths
        angles = scaled.asinh()
        means, stds = angles.mean(0), angles.std(0, correction=0).clamp(min=1e-6)
        candidates = (angles - means) / stds
        warps = [
            Warp(centres[i], widths[i], means[i], stds[i], *candidates[:, i].aminmax(), floor=floor)
            for i in range(len(centres))
        ]
        return cls(y, warps, candidates, -(widths * stds).log() - 0.5 * scaled.square().log1p())

    def __getitem__(self, rows: Tensor) -> "RegressionTargets":
        return replace(self, y=self.y[rows], candidates=self.candidates[rows], log_slopes=self.log_slopes[rows])

    def with_warp(self, chosen: int) -> "RegressionTargets":
        return replace(self, chosen=chosen)

    @property
    def columns(self) -> Tensor:
        return self.candidates[:, self.chosen, None]

    @property
    def warp(self) -> Warp:
        return self.warps[self.chosen]

    @property
    def standardised(self) -> Tensor:
        return self.y[:, None]

    @property
    def extra_noise(self) -> Tensor:
        return torch.zeros_like(self.y)

    def fitted_to(self, blocks: list[tuple[Tensor, Tensor]]) -> "RegressionTargets":
        """Under the warp with the highest marginal likelihood, given each block's rows and precision matrix:
        Σ log slope − (n/2) log(tᵀ K⁻¹ t), for warped y t. A warp must earn its place over the identity."""
        read = torch.cat([rows for rows, _ in blocks])
        warped = [(self.candidates[rows].to(precision), precision) for rows, precision in blocks]
        misfit = torch.stack([(t * (precision @ t)).sum(0) for t, precision in warped]).sum(0).clamp(min=1e-12)
        evidence = self.log_slopes[read].sum(0) - 0.5 * len(read) * misfit.log()
        evidence[0] += 3 + 0.01 * len(read)
        return self.with_warp(int(evidence.argmax()))

    def revised(self, held_out: Moments) -> "RegressionTargets":
        """Numbers are read as they are."""
        return self

    def misfit(self, coefficients: Tensor) -> Tensor:
        """The best overall scale, which is profiled out: the kernel's weights are all relative."""
        return (coefficients[:, :1] * self.columns[: len(coefficients)].to(coefficients)).mean().clamp(min=1e-6)

    def errors(self, held_out: Moments) -> Tensor:
        """Each leading row's squared error, under the current warp."""
        return (self.columns[: len(held_out.mean)] - held_out.mean).square()[:, 0]


def class_logits(moments: Moments) -> Tensor:
    """Log probabilities: each class's chance of lying above zero, in a logistic approximation, normalised."""
    return functional.logsigmoid(1.8 * moments.score.clamp(-8, 8)).log_softmax(1)


@dataclass(frozen=True)
class ClassTargets:
    """Labels as noisy readings of one latent function a class, refitted each round by expectation propagation.

    A label says only on which side of zero its function lies. So a row that the others already classify well becomes
    a vague reading, and the kernel is spent on the boundary. Classes share each row's variance, and so one solve.
    """

    one_hot: Tensor  # [rows, classes]
    shares: Tensor  # [classes]
    columns: Tensor  # [rows, classes]: the readings
    extra_noise: Tensor  # [rows]: their variance
    active_classes: Tensor  # how many classes the typical row informs
    chosen = 0

    @classmethod
    def of(cls, labels: Tensor, classes: int, dtype: torch.dtype) -> "ClassTargets":
        one_hot = functional.one_hot(labels, classes).to(dtype)
        shares = (one_hot.sum(0) + 0.5) / (len(labels) + 0.5 * max(2, classes))
        unread = cls(one_hot, shares, one_hot[:0], one_hot[:0, 0], shares.sum())
        return unread.revised(Moments(torch.special.ndtri(shares).expand_as(one_hot), torch.ones_like(one_hot[:, 0])))

    def __getitem__(self, rows: Tensor) -> "ClassTargets":
        return replace(self, one_hot=self.one_hot[rows], columns=self.columns[rows], extra_noise=self.extra_noise[rows])

    def with_warp(self, chosen: int) -> "ClassTargets":
        return self

    @property
    def classes(self) -> int:
        return len(self.shares)

    @property
    def standardised(self) -> Tensor:
        centred = self.one_hot - self.one_hot.mean(0)
        return centred / centred.square().sum(1).mean().sqrt().clamp(min=1e-3)

    def fitted_to(self, blocks: list[tuple[Tensor, Tensor]]) -> "ClassTargets":
        """Labels have no warp to choose."""
        return self

    def revised(self, held_out: Moments) -> "ClassTargets":
        """With new readings for the leading rows, given their predictions from the other rows.

        Each reading moves its prediction to the moments of a truncated normal (Rasmussen and Williams, 2006, 3.58).
        """
        rows = len(held_out.mean)
        side, std = 2 * self.one_hot[:rows] - 1, held_out.variance.sqrt()[:, None]
        margin = (side * held_out.mean / std).clamp(-6, 6)
        inverse_mills = (-0.5 * margin.square() - LOG_ROOT_TWO_PI - torch.special.log_ndtr(margin)).exp()
        curvature = inverse_mills * (margin + inverse_mills)
        shared = curvature.amax(1, keepdim=True).clamp(0.004, 0.9)
        return replace(
            self,
            columns=torch.cat([held_out.mean + side * std * inverse_mills / shared, self.columns[rows:]]),
            extra_noise=torch.cat([held_out.variance * (1 / shared[:, 0] - 1), self.extra_noise[rows:]]),
            active_classes=(curvature.sum() / curvature.amax(1).sum()).clamp(min=1),
        )

    def misfit(self, coefficients: Tensor) -> Tensor:
        return self.active_classes.to(coefficients)

    def errors(self, held_out: Moments) -> Tensor:
        """Each leading row's log loss."""
        return -(self.one_hot[: len(held_out.mean)] * class_logits(held_out)).sum(1)


Targets = RegressionTargets | ClassTargets
