"""Scaling of x and y, from the context alone."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.priors.base import Context, Domain


def soft_clip(values: Tensor, limit: float) -> Tensor:
    """The identity near zero, and never beyond the limit."""
    values = values.clamp(-1e3 * limit, 1e3 * limit)
    return values / (1 + (values / limit).square().square()).sqrt().sqrt()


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
        low, high = values.nanquantile(values.new_tensor([0.04, 0.96]), dim=-2, keepdim=True, interpolation="nearest")
        return cls.standard(torch.where(high > low, values.clamp(low, high), values))

    def __getitem__(self, columns: Tensor) -> "Scaler":
        return Scaler(self.shift[..., columns], self.scale[..., columns])

    def __call__(self, values: Tensor) -> Tensor:
        return (values.double() - self.shift) / self.scale


@dataclass(frozen=True)
class TableScaling:
    """The preprocessing that a model's domain asks for. `y` is None for class labels."""

    x: Scaler
    y: Scaler | None
    clip: bool

    @classmethod
    def fit(cls, context: Context, domain: Domain) -> "TableScaling":
        if domain.scaling == "fixed":
            constant = context.x.double().new_tensor
            x, y = Scaler(constant(0.5), constant(12**-0.5)), Scaler(constant(0.0), constant(domain.y_scale))
        else:
            x, y = (Scaler.robust if domain.missing else Scaler.standard)(context.x), Scaler.standard(context.y)
        return cls(x, None if context.classes else y, domain.missing)

    def features(self, x: Tensor) -> Tensor:
        """Missing cells stay NaN. Priors of messy tables clip hard; smooth ones only keep values finite."""
        return soft_clip(self.x(x), 5.0) if self.clip else self.x(x).clamp(-100, 100)

    def targets(self, y: Tensor) -> Tensor:
        return self.y(y) if self.y else y
