"""Smooth functions with many outputs: random networks, from nearly linear to strongly curved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.priors.base import Batch, Domain
from pfnbench.priors.draws import Draws

Activation = Callable[[Tensor], Tensor]
SMOOTH: tuple[Activation, ...] = (
    torch.tanh,
    torch.sin,
    functional.softplus,
    lambda u: u + u.square() / 2,
    lambda u: u + u * u.roll(1, 1) / 2,
    lambda u: (3 * (u / 3).tanh()).exp(),
    lambda u: u / (1 + u.roll(1, 1).square()),
)
ROUGH: tuple[Activation, ...] = (torch.relu, torch.abs, torch.sign, torch.floor)


def _standard(values: Tensor) -> Tensor:
    centred = values - values.mean(0)
    return centred / (centred.square().mean(0).sqrt() + 1e-30)


def _normal(draws: Draws, *shape: int) -> Tensor:
    return draws.normal(*shape).double()


def random_matrix(draws: Draws, inputs: int, outputs: int) -> Tensor:
    """Dense with a decaying spectrum, sparse, or local along a line; often with one direction common to all outputs."""
    entries = _normal(draws, inputs, outputs) + draws.choice((0, 0, 1, 3))
    style = draws.choice(("dense", "dense", "sparse", "local"))
    if style == "dense":
        rank = min(inputs, outputs)
        spectrum = torch.arange(1, rank + 1) ** -draws.uniform(0, 2)
        return entries[:, :rank] * spectrum @ _normal(draws, rank, outputs)
    if style == "sparse":
        order = draws.unit(inputs, outputs)
        entries = entries * ((order < draws.log_uniform(1, 8) / inputs) | (order == order.amin(0)))
    else:
        distance = (draws.unit(inputs, 1) - draws.unit(1, outputs)).abs()
        entries = entries * (-(distance - distance.amin(0)) / draws.log_uniform(0.01, 0.5)).exp()
    if draws.chance(0.5):
        common = draws.log_uniform(0.05, 2) * entries.square().mean().sqrt()
        entries = entries + common * (1 + draws.random() * _normal(draws, inputs, 1)) * _normal(draws, 1, outputs)
    return entries


@dataclass(frozen=True)
class SmoothPrior:
    """One table a batch. A pair is a log-uniform range.

    Args:
        features: The number of inputs.
        rows: The number of context rows. The largest of up to three draws is taken.
        outputs: The number of outputs.
        queries: The number of query rows.
        curvature: The spread of a unit's argument. At 0.01 a function is linear to about one part in a hundred.
        noise: Its standard deviation, over the signal's.
        noise_free: The share of tables without any noise.
        rough: The share of tables with steps or kinks, on which a model learns when not to trust smoothness.

    Example:
        batch = SmoothPrior(features=(64, 64)).sample(generator_for(0))
    """

    features: Sequence[int] = (1, 256)
    rows: Sequence[int] = (4, 600)
    outputs: Sequence[int] = (2, 128)
    queries: int = 128
    curvature: Sequence[float] = (0.002, 1.5)
    noise: Sequence[float] = (1e-4, 3.0)
    noise_free: float = 0.45
    rough: float = 0.12

    def __post_init__(self) -> None:
        for name in ("features", "rows", "outputs", "curvature", "noise"):
            pair = getattr(self, name)
            if len(pair) != 2 or not 0 < pair[0] <= pair[1]:
                raise ValueError(f"The prior's {name} is a pair of positive numbers, the lower first; got {pair!r}.")
        if self.queries < 1 or self.rows[0] < 2:
            raise ValueError("The prior needs at least one query and two rows.")

    @property
    def domain(self) -> Domain:
        return Domain(self.features[1])

    def sample(self, generator: torch.Generator) -> Batch:
        draws = Draws(generator)
        rows = max(draws.log_int(*self.rows) for _ in range(draws.choice((1, 2, 3))))
        features = max(draws.log_int(*self.features) for _ in range(draws.choice((1, 2, 2))))
        outputs = 1 if draws.chance(0.25) else draws.log_int(*self.outputs)
        x, rough = self._inputs(draws, rows, features), draws.chance(self.rough)
        y = self._function(draws, _standard(x) * self._relevance(draws, features), outputs, rough)
        return Batch.split(x[None], self._measured(draws, y, rough)[None], rows)

    def _inputs(self, draws: Draws, rows: int, features: int) -> Tensor:
        shape = (rows + self.queries, features)
        x = _standard(draws.unit(*shape).double() if draws.chance(0.6) else _normal(draws, *shape))
        if draws.chance(0.35):
            factors = _standard(draws.unit(shape[0], draws.log_int(1, 4)).double())
            own = draws.log_uniform(0.1, 1.5) * (1 + draws.uniform(0, 0.5) * factors[:, :1])
            loadings = _normal(draws, factors.shape[1], features) * draws.random() + 1
            x = _standard(factors @ loadings) + own * x
        if draws.chance(0.15):
            x = torch.where(draws.unit(features) < draws.random(), (draws.uniform(0.3, 1.2) * _standard(x)).exp(), x)
        if draws.chance(0.1):
            x = torch.where(draws.unit(features) < draws.random(), (x > 0.5 * _normal(draws, features)).double(), x)
        if draws.chance(0.06):  # queries beyond the context
            x[rows:] += (x[rows:] - x.mean(0)) * draws.random()
        return x

    def _relevance(self, draws: Draws, features: int) -> Tensor:
        relevance = (draws.uniform(0, 1.5) * _normal(draws, features)).exp()
        if draws.chance(0.25):
            relevance[draws.permutation(features)[draws.log_int(1, features) :]] = 0
        return relevance

    def _function(self, draws: Draws, x: Tensor, outputs: int, rough: bool) -> Tensor:
        curvature = draws.uniform(0.5, 2) if rough else max(draws.scale(self.curvature) for _ in range(2))
        hidden = x
        for _ in range(draws.choice((1, 1, 2, 2, 3))):
            units = max(draws.log_int(2, 200) for _ in range(2))
            arguments = _standard(hidden @ random_matrix(draws, hidden.shape[1], units))
            gains = curvature * (draws.uniform(0, 0.8) * _normal(draws, units)).exp()
            hidden = draws.choice(ROUGH if rough else SMOOTH)(gains * arguments + 0.5 * _normal(draws, units))
            hidden = _standard(hidden) * (0.5 * _normal(draws, units)).exp()
        y = _standard(hidden @ random_matrix(draws, hidden.shape[1], outputs))
        if draws.chance(0.35):  # a linear part with directions of its own
            linear = _standard(x @ random_matrix(draws, x.shape[1], outputs))
            y = linear if draws.chance(0.2) else y + draws.log_uniform(0.2, 20) * linear
        if draws.chance(0.12):  # magnitudes, which bend sharply where their argument passes zero
            shifted = _standard(y) + draws.log_uniform(1.5, 8) * _normal(draws, outputs)
            y = shifted.hypot(draws.log_uniform(0.05, 1) * (shifted.roll(1, 1) + _normal(draws, outputs)) / 3)
        return _standard(y)

    def _measured(self, draws: Draws, y: Tensor, rough: bool) -> Tensor:
        if draws.chance(self.noise_free) and not rough:
            return y
        noise = _normal(draws, *y.shape)
        if draws.chance(0.15):
            noise = noise * (0.6 * _normal(draws, *y.shape)).exp()
        # A table with one output, or with steps, is more often a noisy one.
        level = max(draws.scale(self.noise) for _ in range(1 + 2 * rough + 2 * (y.shape[1] == 1)))
        levels = level * (draws.choice((0, 0.5, 1, 2)) * _normal(draws, y.shape[1])).exp()
        return y + levels * noise
