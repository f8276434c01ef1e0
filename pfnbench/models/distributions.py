"""Predictive distributions. Each has the batch shape of the queries' y: [tables, queries, outputs]."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid
from torch.special import ndtr, ndtri

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
BISECTIONS = 40


def normal_log_density(y: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    return -0.5 * ((y - mean) / std).square() - std.log() - LOG_ROOT_TWO_PI


@dataclass(frozen=True)
class Classes:
    logits: Tensor  # [tables, queries, classes]

    def log_prob(self, y: Tensor) -> Tensor:
        return self.logits.log_softmax(-1).gather(-1, y.long())


class Density(ABC):
    @property
    @abstractmethod
    def mean(self) -> Tensor: ...

    @property
    @abstractmethod
    def std(self) -> Tensor: ...

    @abstractmethod
    def log_prob(self, y: Tensor) -> Tensor:
        """`y` may have extra leading dimensions."""

    @abstractmethod
    def quantile(self, level: float | Tensor) -> Tensor:
        """A tensor of levels gives each query its own, and may have extra leading dimensions."""


Predictive = Classes | Density


@dataclass(frozen=True)
class Rescaled(Density):
    """`shift + scale * inner`."""

    inner: Density
    shift: Tensor
    scale: Tensor

    @property
    def mean(self) -> Tensor:
        return self.shift + self.scale * self.inner.mean

    @property
    def std(self) -> Tensor:
        return self.scale * self.inner.std

    def log_prob(self, y: Tensor) -> Tensor:
        return self.inner.log_prob((y - self.shift) / self.scale) - self.scale.log()

    def quantile(self, level: float | Tensor) -> Tensor:
        return self.shift + self.scale * self.inner.quantile(level)


@dataclass(frozen=True)
class NormalMixture(Density):
    """Components lie along a last dimension."""

    logits: Tensor
    means: Tensor
    stds: Tensor

    @property
    def mean(self) -> Tensor:
        return (self.logits.softmax(-1) * self.means).sum(-1)

    @property
    def std(self) -> Tensor:
        spread = self.stds.square() + (self.means - self.mean[..., None]).square()
        return (self.logits.softmax(-1) * spread).sum(-1).sqrt()

    def log_prob(self, y: Tensor) -> Tensor:
        return (self.logits.log_softmax(-1) + normal_log_density(y[..., None], self.means, self.stds)).logsumexp(-1)

    def quantile(self, level: float | Tensor) -> Tensor:
        # The mixture's quantile lies between its components' quantiles; bisect.
        weights, level = self.logits.softmax(-1), torch.as_tensor(level, dtype=torch.float64).to(self.means)
        shape = torch.broadcast_shapes(level.shape, weights.shape[:-1])
        level = level.expand(shape).reshape(-1, weights[..., 0].numel())
        # Components of weight zero only pad a query's mixture to the size of the others', so they are left out.
        used = weights > 0
        query = used.reshape(level.shape[1], -1).nonzero()[:, 0].expand(len(level), -1)
        weights, means, stds = weights[used], self.means[used], self.stds[used]
        own = means + stds * ndtri(level).gather(1, query)
        low, high = (level.scatter_reduce(1, query, own, end, include_self=False) for end in ("amin", "amax"))
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            masses = weights * ndtr((middle.gather(1, query) - means) / stds)
            below = torch.zeros_like(level).scatter_add(1, query, masses) < level
            low, high = torch.where(below, middle, low), torch.where(below, high, middle)
        return ((low + high) / 2).reshape(shape)


@dataclass(frozen=True)
class WithPointMass(Density):
    """Exactly `value`, with the given log odds, and otherwise a draw from `inner`.

    At `value`, `log_prob` is the log of its probability; elsewhere it is that of a density.
    """

    value: Tensor
    log_odds: Tensor
    inner: Density

    @property
    def mean(self) -> Tensor:
        return self.value + torch.sigmoid(-self.log_odds) * (self.inner.mean - self.value)

    @property
    def std(self) -> Tensor:
        mass, rest = torch.sigmoid(self.log_odds), torch.sigmoid(-self.log_odds)
        return (rest * (self.inner.std.square() + mass * (self.inner.mean - self.value).square())).sqrt()

    def log_prob(self, y: Tensor) -> Tensor:
        elsewhere = logsigmoid(-self.log_odds) + self.inner.log_prob(y)
        return torch.where(y == self.value, logsigmoid(self.log_odds), elsewhere)

    def quantile(self, level: float | Tensor) -> Tensor:
        # Below the value, the level is one of `inner`'s share alone; above it, the mass has been counted too.
        level, rest = torch.as_tensor(level, dtype=torch.float64).to(self.value), torch.sigmoid(-self.log_odds)
        levels = torch.stack([level / rest, 1 - (1 - level) / rest])
        if_below, if_above = self.inner.quantile(levels.clamp(1e-12, 1 - 1e-12))
        return self.value.clamp(
            if_above.masked_fill(levels[1] <= 0, -torch.inf), if_below.masked_fill(levels[0] >= 1, torch.inf)
        )


@dataclass(frozen=True)
class Independent(Density):
    """A separate density over the queries for each table and output."""

    parts: list[list[Density]]

    def _gather(self, read: Callable[[Density, int, int], Tensor]) -> Tensor:
        return torch.stack(
            [
                torch.stack([read(part, table, output) for output, part in enumerate(outputs)], -1)
                for table, outputs in enumerate(self.parts)
            ],
            -3,
        )

    @property
    def mean(self) -> Tensor:
        return self._gather(lambda part, *_: part.mean)

    @property
    def std(self) -> Tensor:
        return self._gather(lambda part, *_: part.std)

    def log_prob(self, y: Tensor) -> Tensor:
        return self._gather(lambda part, table, output: part.log_prob(y[..., table, :, output].double()))

    def quantile(self, level: float | Tensor) -> Tensor:
        if not isinstance(level, Tensor):
            return self._gather(lambda part, *_: part.quantile(level))
        levels = level.expand(*level.shape[:-3], len(self.parts), -1, len(self.parts[0]))
        return self._gather(lambda part, table, output: part.quantile(levels[..., table, :, output]))


def equal_mass_borders(buckets: int, device: torch.device | None = None) -> Tensor:
    """The inner borders of buckets that a standard normal fills equally."""
    return ndtri(torch.arange(1, buckets, dtype=torch.float64, device=device) / buckets)


@dataclass(frozen=True)
class Buckets(Density):
    """A probability for each bucket; subclasses give the shape inside a bucket."""

    logits: Tensor  # [..., buckets]

    @property
    def borders(self) -> Tensor:
        return equal_mass_borders(self.logits.shape[-1], self.logits.device).to(self.logits)

    @abstractmethod
    def _bucket_moments(self) -> tuple[Tensor, Tensor]:
        """Each bucket's mean and variance."""

    @abstractmethod
    def _log_density_inside(self, y: Tensor, bucket: Tensor) -> Tensor: ...

    @abstractmethod
    def _quantile_inside(self, share: Tensor, bucket: Tensor) -> Tensor: ...

    @property
    def mean(self) -> Tensor:
        return self.logits.softmax(-1) @ self._bucket_moments()[0]

    @property
    def std(self) -> Tensor:
        means, variances = self._bucket_moments()
        return (self.logits.softmax(-1) * (variances + (means - self.mean[..., None]).square())).sum(-1).sqrt()

    def log_prob(self, y: Tensor) -> Tensor:
        y = y.to(self.logits.dtype)
        bucket = torch.bucketize(y.detach().contiguous(), self.borders)
        log_mass = self.logits.log_softmax(-1).expand(*y.shape, -1).gather(-1, bucket[..., None])[..., 0]
        return log_mass + self._log_density_inside(y, bucket)

    def quantile(self, level: float | Tensor) -> Tensor:
        level = torch.as_tensor(level, dtype=torch.float64).to(self.logits)[..., None]
        mass = self.logits.softmax(-1)
        mass, upto, _ = torch.broadcast_tensors(mass, mass.cumsum(-1), level)
        bucket = (upto < level).sum(-1, keepdim=True).clamp(max=mass.shape[-1] - 1)
        share = 1 - (upto.gather(-1, bucket) - level) / mass.gather(-1, bucket)
        return self._quantile_inside(share[..., 0].clamp(1e-9, 1 - 1e-5), bucket[..., 0])


@dataclass(frozen=True)
class Bars(Buckets):
    """The bar distribution: flat buckets, and half-normal tails as the first and the last."""

    tail_scale: float = 1.0

    def _bucket_moments(self) -> tuple[Tensor, Tensor]:
        borders, reach = self.borders, self.tail_scale * math.sqrt(2 / math.pi)
        tail_variance = borders.new_full((1,), self.tail_scale**2 - reach**2)
        means = torch.cat([borders[:1] - reach, (borders[1:] + borders[:-1]) / 2, borders[-1:] + reach])
        return means, torch.cat([tail_variance, borders.diff().square() / 12, tail_variance])

    def _log_density_inside(self, y: Tensor, bucket: Tensor) -> Tensor:
        borders = self.borders
        tail = math.log(2) + normal_log_density(y, y.clamp(borders[0], borders[-1]), y.new_full((), self.tail_scale))
        flat = -borders.diff().log()[(bucket - 1).clamp(0, len(borders) - 2)]
        return torch.where((bucket == 0) | (bucket == len(borders)), tail, flat)

    def _quantile_inside(self, share: Tensor, bucket: Tensor) -> Tensor:
        borders = self.borders
        low, high = borders[(bucket - 1).clamp(min=0)], borders[bucket.clamp(max=len(borders) - 1)]
        tail = torch.where(bucket == 0, ndtri(share / 2), ndtri((1 + share) / 2)) * self.tail_scale
        return torch.lerp(low, high, share) + tail * ((bucket == 0) | (bucket == len(borders)))


@dataclass(frozen=True)
class NormalBars(Buckets):
    """Buckets that are slices of a standard normal. Unlike flat bars, their density has a slope, so a location and
    a scale placed in front of them get a gradient."""

    def _bucket_moments(self) -> tuple[Tensor, Tensor]:
        borders, buckets = self.borders, self.logits.shape[-1]
        height = (-0.5 * borders.square() - LOG_ROOT_TWO_PI).exp()
        means, moments = (
            -buckets * torch.nn.functional.pad(edge, (1, 1)).diff() for edge in (height, borders * height)
        )
        return means, 1 + moments - means.square()

    def _log_density_inside(self, y: Tensor, bucket: Tensor) -> Tensor:
        return math.log(self.logits.shape[-1]) - 0.5 * y.square() - LOG_ROOT_TWO_PI

    def _quantile_inside(self, share: Tensor, bucket: Tensor) -> Tensor:
        return ndtri((bucket + share.double()) / self.logits.shape[-1]).to(share.dtype)


def kl_from_normal(mean: Tensor, std: Tensor, log_density: Callable[[Tensor], Tensor], nodes: int = 64) -> Tensor:
    """KL(N(mean, std) || q) for each element, by equal-mass quadrature; exact when q is normal too."""
    offsets = ndtri((torch.arange(nodes).to(mean) + 0.5) / nodes)
    offsets = offsets / offsets.square().mean().sqrt()
    y = mean + std * offsets.reshape(-1, *[1] * mean.ndim)
    return (normal_log_density(y, mean, std) - log_density(y)).mean(0)
