"""Scaling of x and y, from the context alone."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from pfnbench.priors.base import Context, Domain


def soft_clip(values: Tensor, limit: float | Tensor) -> Tensor:
    """The identity near zero, and never beyond the limit."""
    relative = (values / limit).clamp(-1e3, 1e3)
    return limit * relative / (1 + relative.square().square()).sqrt().sqrt()


def central_range(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's 4% and 96% quantiles along the rows, [..., 1, columns], skipping NaN."""
    ordered, last = values.sort(-2).values, ((~values.isnan()).sum(-2, keepdim=True) - 1).clamp(min=0).double()
    return ordered.gather(-2, (0.04 * last).round().long()), ordered.gather(-2, (0.96 * last).round().long())


@dataclass(frozen=True)
class Scaler:
    """Per-column location and scale along the rows, computed in float64 and skipping NaN."""

    shift: Tensor
    scale: Tensor

    @classmethod
    def standard(cls, values: Tensor) -> "Scaler":
        """A constant column gets a scale that is tiny beside its value."""
        values = values.double()
        shift = values.nanmean(-2, keepdim=True).nan_to_num()
        reach = (values - shift).abs().nan_to_num().amax(-2, keepdim=True).clamp(min=1e-290)
        scale = ((values - shift) / reach).square().nanmean(-2, keepdim=True).sqrt().nan_to_num() * reach
        return cls(shift, torch.where(scale > 1e-15 * shift.abs(), scale, 1e-9 * shift.abs() + 1e-30))

    @classmethod
    def robust(cls, values: Tensor) -> "Scaler":
        """As `standard`, after clipping the outer 4% at each end, unless that leaves nothing."""
        values = values.double()
        low, high = central_range(values)
        return cls.standard(torch.where(high > low, values.clamp(low, high), values))

    def __call__(self, values: Tensor) -> Tensor:
        return (values.double() - self.shift) / self.scale


def on_priors_scale(context: Context, domain: Domain) -> bool:
    """Whether a table looks like one of a fixed-scale prior: x across the unit cube, and y of the prior's size."""
    low, high = context.x.nan_to_num(0.5).aminmax()
    fills_cube = low > -0.5 and high < 1.5 and (high - low > 0.1 or context.x.shape[1] < 10)
    return bool(fills_cube and (context.classes or 0.01 < context.y.square().mean().sqrt() / domain.y_scale < 8))


@dataclass(frozen=True)
class TableScaling:
    """The preprocessing that a model's domain asks for. `y` is None for class labels."""

    x: Scaler
    y: Scaler | None
    clip: bool

    @classmethod
    def fit(cls, context: Context, domain: Domain) -> "TableScaling":
        if domain.scaling == "fixed":
            constant = partial(context.x.new_full, (), dtype=torch.float64)
            x, y = Scaler(constant(0.5), constant(12**-0.5)), Scaler(constant(0.0), constant(domain.y_scale))
        else:
            x, y = (Scaler.robust if domain.missing else Scaler.standard)(context.x), Scaler.standard(context.y)
        return cls(x, None if context.classes else y, domain.missing)

    def features(self, x: Tensor) -> Tensor:
        """Missing cells stay NaN. Priors of messy tables clip hard; smooth ones only keep values finite."""
        return soft_clip(self.x(x), 5.0) if self.clip else self.x(x).clamp(-100, 100)

    def targets(self, y: Tensor) -> Tensor:
        return self.y(y) if self.y else y
