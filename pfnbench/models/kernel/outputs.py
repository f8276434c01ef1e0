"""A numeric target, taken apart into its point masses and a continuous rest."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.distributions import Density, NormalMixture, WithPointMass
from pfnbench.models.kernel.posterior import Posterior
from pfnbench.models.kernel.warp import Warp, Warped
from pfnbench.models.scaling import Scaler

# A value of y is a point mass if it fills the first share of the rows and is the lowest or highest, or else the second.
EDGE_MASS, INNER_MASS = 0.4, 0.6
FEWEST_AT_MASS, MOST_MASSES = 5, 3
# A value is a stray if it lies this many times farther from the median than all others.
STRAY_DISTANCE = 30.0
# Fewer rows cannot tell a stray from a tail, or a bound from chance.
FEWEST_ROWS = 20
# A target that is never negative is bounded by zero if its mean is this many times its median.
BOUNDED_SKEW = 1.15

# Each takes a mask of the table's rows. The first also takes labels, and the second standardised y and its lower bound.
Classify = Callable[[Tensor, Tensor], Posterior]
Regress = Callable[[Tensor, Tensor, float], Posterior]


@dataclass(frozen=True)
class Continuous:
    posterior: Posterior
    warp: Warp

    def answer(self, x: Tensor, donors: int) -> Density:
        return Warped(self.posterior.regress(x, donors), self.warp)


@dataclass(frozen=True)
class SingleValue:
    """All `count` rows had one value. A new one nearly always does too, or else lies within `spread`."""

    value: Tensor
    count: int
    spread: Tensor

    def answer(self, x: Tensor, donors: int) -> Density:
        ones = torch.ones_like(x[:, :1])
        other = NormalMixture(ones, ones * self.value, ones * self.spread)
        return WithPointMass(self.value, (ones[:, 0] * self.count).square().log(), other)


@dataclass(frozen=True)
class Hurdle:
    """Whether y takes one common value, such as zero, and what it is otherwise (Cragg, 1971)."""

    value: Tensor
    takes_value: Posterior
    otherwise: "Output"

    def answer(self, x: Tensor, donors: int) -> Density:
        log_odds = self.takes_value.classify(x, donors).logits.diff()[:, 0]
        return WithPointMass(self.value, log_odds, self.otherwise.answer(x, donors))


Output = Continuous | SingleValue | Hurdle


def stray_value(y: Tensor) -> Tensor | None:
    """A value far beyond all others, such as a slip of the pen or 999999 for "unknown"."""
    values = y.unique()
    if len(values) < FEWEST_ROWS:
        return None
    distance, place = (values - y.median()).abs().topk(2)
    return values[place[0]] if distance[0] > STRAY_DISTANCE * distance[1] else None


def point_mass(y: Tensor) -> Tensor | None:
    """The value that so many rows share that no warp could make y look normal, if there is one."""
    values, counts = y.unique(return_counts=True)
    commonest = int(counts.argmax())
    needed = EDGE_MASS if commonest in (0, len(values) - 1) else INNER_MASS
    return values[commonest] if max(FEWEST_AT_MASS, needed * len(y)) <= counts[commonest] < len(y) else None


def bounded_by_zero(y: Tensor) -> bool:
    """Whether y is an amount: never negative, and either skewed away from zero or often zero."""
    piles_up = y.mean() > BOUNDED_SKEW * y.median() or (y == 0).sum() >= FEWEST_AT_MASS
    return len(y) >= FEWEST_ROWS and bool(y.min() >= 0 and piles_up)


def fit_output(y: Tensor, classify: Classify, regress: Regress) -> Output:
    bounded = bounded_by_zero(y)

    def fit(rows: Tensor, masses: int) -> Output:
        if len(values := y[rows].unique()) == 1:
            spread = (y - values[0]).abs().max() / 2 + 1e-9 * values[0].abs() + 1e-30
            return SingleValue(values[0], int(rows.sum()), spread)
        stray = stray_value(y[rows])
        if stray is not None and (y == stray).sum() == 1:
            # Its share in the mean is exactly one standard error, so leaving it out adds no bias beyond chance.
            return fit(rows & (y != stray), masses)
        value = point_mass(y[rows]) if stray is None else stray
        if value is None or not masses:
            # Sorting makes the rounding of the sums independent of the rows' order.
            scaler = Scaler.standard(y[rows].sort().values[:, None])
            floor = y.new_tensor([[0 if bounded else -torch.inf]])
            posterior = regress(rows, scaler(y[rows, None])[:, 0], float(scaler(floor)))
            return Continuous(posterior, posterior.warp.in_units_of(scaler, float(floor)))
        return Hurdle(value, classify(rows, y[rows] == value), fit(rows & (y != value), masses - 1))

    return fit(torch.ones_like(y, dtype=torch.bool), MOST_MASSES)
