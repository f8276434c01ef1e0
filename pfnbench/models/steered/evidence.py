"""What the context says about the kernel: first through its Jacobian, then through each solve.

For a part C of the kernel K, with values α = K⁻¹y, the marginal likelihood is stationary where αᵀCα = tr(K⁻¹C). Their
ratio is the factor by which the part should grow (MacKay, 1992). Taken along every direction of the inputs at once, it
is a matrix, whose leading eigenvectors are where the fitted function's Jacobian varies more than the metric expects.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pfnbench.models.kernel.algebra import factorise, matrix_power, solve
from pfnbench.models.kernel.features import stack
from pfnbench.models.steered.kernel import SHORT_RANGE, Kernel, Scales
from pfnbench.models.steered.ridge import TINY, Ridge

# Directions that hold less than this share of an average direction's evidence are left as they are.
LEAST_EVIDENCE = 0.05
LARGEST_LOG_STEP = 8.0
# The log of how far below the held-out variance a part of the kernel may start a round.
FAINTEST = 3.5


class Sizes(NamedTuple):
    """Logs, held to the range that training covers."""

    rows: Tensor
    inputs: Tensor
    rows_per_input: Tensor
    spare_rows: Tensor  # the share that a linear fit leaves free
    outputs: Tensor


class JacobianFeatures(NamedTuple):
    unexplained: Tensor
    unexplained_spread: Tensor
    penalty: Tensor
    curved_share: Tensor  # of the residuals, by a few powers of the leading directions
    uncurved_share: Tensor
    residual_rank: Tensor
    residual_tails: Tensor
    jacobian_rank: Tensor
    leading_variance: Tensor


class JacobianInputFeatures(NamedTuple):
    slope: Tensor
    curvature: Tensor


class SolveFeatures(NamedTuple):
    growth: Tensor  # of the linear, long, short and noise parts
    freedom: Tensor  # the share of the rows that each of those parts takes up
    scales: Tensor
    towards_shorter: Tensor  # the gradient of the likelihood, for both radial parts
    held_out_error: Tensor
    output_spread: Tensor
    value_rank: Tensor
    metric_rank: Tensor
    growth_spread: Tensor
    newness: Tensor


class SolveInputFeatures(NamedTuple):
    radial_growth: Tensor
    radial_gradient: Tensor
    metric_share: Tensor
    linear_growth: Tensor
    linear_share: Tensor
    linear_freedom: Tensor


# Widths of the features that are vectors.
SOLVE_WIDTH = len(SolveFeatures._fields) + 3 + 3 + (len(Scales._fields) - 1) + 1


@dataclass(frozen=True)
class Evidence:
    """A proposal for the next kernel, and the features from which the network decides how far to follow it."""

    scales: Tensor  # [Scales]: the present ones
    scale_steps: Tensor
    relevance: Tensor  # [inputs]
    relevance_steps: Tensor
    directions: Tensor  # [inputs, inputs]: the present metric is directions @ directions.T
    direction_steps: Tensor  # [inputs]: the log of the factor by which each direction should grow
    features: Tensor
    input_features: Tensor  # [inputs, features]


def log_of(values: Tensor) -> Tensor:
    return values.clamp(min=TINY).log()


def log_rank(symmetric: Tensor) -> Tensor:
    """The log of the effective rank: (Σλ)² / Σλ²."""
    return (2 * log_of(symmetric.trace()) - log_of(symmetric.square().sum())).relu()


def joined(features: tuple[Tensor, ...]) -> Tensor:
    return torch.cat([feature.reshape(-1) for feature in features])


def sizes_of(x: Tensor, y: Tensor) -> Tensor:
    rows, inputs, outputs = x.new_tensor([*x.shape, y.shape[1]])
    sizes = Sizes(
        rows=(rows.clamp(max=800) / 100).log(),
        inputs=(inputs.clamp(max=300) / 16).log() / 2,
        rows_per_input=(rows / inputs).clamp(0.05, 300).log() / 2,
        spare_rows=(1 - (inputs + 1) / rows).clamp(min=0.05).log() / 2,
        outputs=outputs.clamp(max=128).log() / 3,
    )
    return joined(sizes)


def _log_ratio(fitted: Tensor, expected: Tensor) -> Tensor:
    return (log_of(fitted) - log_of(expected)).clamp(-LARGEST_LOG_STEP, LARGEST_LOG_STEP)


def _uncurved_share(ridge: Ridge, leading: Tensor) -> Tensor:
    """The log of the share of the residuals that powers of the `leading` projections leave. Noise leaves all of it."""
    first = leading[:, -1:]
    powers = torch.cat([(leading[:, :, None] * leading[:, None]).flatten(1), first**3 / 2, first**4 / 6], 1)
    powers = powers - powers.mean(0)
    powers = powers - ridge.basis @ (ridge.basis.T @ powers)
    whitened = powers @ matrix_power(powers.T @ powers, -0.5, 1e-6 * len(powers))
    left = ridge.residuals - whitened @ (whitened.T @ ridge.residuals)
    return _log_ratio(left.square().sum(0), ridge.residuals.square().sum(0)).mean()


def from_jacobian(x: Tensor, y: Tensor, ridge: Ridge) -> Evidence:
    """Before any solve: the curvature is expected along the Jacobian, and as large as what ridge leaves."""
    rows, inputs = x.shape
    outer = ridge.coefficients @ ridge.coefficients.T
    outer = outer / outer.trace().clamp(min=TINY)
    strengths, directions = torch.linalg.eigh(outer)
    leading = x @ (directions * (strengths.relu() / strengths[-1].clamp(min=TINY)).sqrt())[:, -3:]
    leading_variance = leading[:, -1].square().mean() + 1e-9

    errors = ridge.held_out_errors
    error_sizes = errors.square().mean(0) + 1e-13
    errors, unexplained = errors / error_sizes.sqrt(), error_sizes.log()
    uncurved = _uncurved_share(ridge, leading / leading_variance.sqrt())
    features = JacobianFeatures(
        unexplained=unexplained.mean() / 6,
        unexplained_spread=unexplained.std(correction=0) / 3,
        penalty=ridge.penalties.log().mean() / 8,
        curved_share=2 * (1 - uncurved.exp()),
        uncurved_share=uncurved / 3,
        residual_rank=log_rank(errors.T @ errors) / 2,
        residual_tails=(errors.pow(4).mean(0) + 1).log().mean() - 1.5,
        jacobian_rank=log_rank(outer),
        leading_variance=leading_variance.log() / 3,
    )
    slope = (inputs * outer.diagonal() + 1e-4).log()
    squares = x.square() - x.square().mean(0)
    curvature = (squares.T @ errors).square().mean(1) / (squares.square().sum(0) + 1e-9 * rows)
    left = unexplained.mean()
    start = Scales(linear=0 * left, long=left, short=left - 3, noise=left + uncurved - 3, reach=0 * left + 1.3)
    return Evidence(
        scales=joined(start),
        scale_steps=x.new_zeros(len(start)),
        relevance=torch.zeros_like(slope),
        relevance_steps=slope / 4,
        directions=directions,
        direction_steps=(strengths.relu() + 1e-7).log(),
        features=torch.cat([sizes_of(x, y), joined(features)]),
        input_features=stack(JacobianInputFeatures(slope / 4, curvature.log1p())),
    )


def from_solve(x: Tensor, y: Tensor, kernel: Kernel, rounds_done: int) -> Evidence:
    rows, inputs = x.shape
    points = kernel.points(x)
    closeness = kernel.closeness(points, points)
    long, short = kernel.radial_parts(closeness)
    radial = long + short
    factor, _ = factorise(lambda: kernel.with_linear_part(radial, x, x), kernel.noise)
    # The inverse is symmetric, and its transpose lies in memory as the other matrices do.
    precision, values = torch.cholesky_inverse(factor).mT, solve(factor, y)

    # Each output has its own scale. Those that fit worse count a little more, but none can outweigh the rest.
    output_scales = (values * y).mean(0).clamp(min=1e-20)
    typical = output_scales.log().mean()
    shares = (output_scales / (output_scales + 3 * typical.exp())).sqrt()
    scaled = values * (shares / shares.sum() / output_scales).sqrt()
    fit = scaled @ scaled.T

    def both(part: Tensor) -> Tensor:
        """αᵀCα and tr(K⁻¹C)."""
        return torch.stack([fit.flatten() @ part.flatten(), precision.flatten() @ part.flatten()])

    by_input = kernel.linear * torch.stack([(x.T @ scaled).square().sum(1), (x * (precision @ x)).sum(0)])
    noise = kernel.noise * torch.stack([fit.trace(), precision.trace()])
    fitted, expected = torch.stack([by_input.sum(1), both(long), both(short), noise], 1)
    growth = _log_ratio(fitted, expected)
    linear_growth = _log_ratio(*(by_input + 1e-6)) - growth[0]
    slopes = torch.stack([both(closeness * long), both(closeness * short) / SHORT_RANGE**2])

    fit_radial, expected_radial = fit * radial, precision * radial
    fit_outer, expected_outer = x.T @ fit_radial @ x, x.T @ expected_radial @ x
    gradient = (fit_outer - expected_outer).diagonal() - (fit_radial.sum(1) - expected_radial.sum(1)) @ x.square()
    # Only the shape of the metric is at stake here; its size follows the scales.
    fit_inner, expected_inner = (kernel.root.T @ outer @ kernel.root for outer in (fit_outer, expected_outer))
    fit_inner, expected_inner = (
        inputs * inner / inner.trace().clamp(min=TINY) for inner in (fit_inner, expected_inner)
    )
    whiten = matrix_power(expected_inner, -0.5, LEAST_EVIDENCE)
    ratios, turn = torch.linalg.eigh(whiten @ (fit_inner @ whiten + LEAST_EVIDENCE * whiten))
    direction_steps = log_of(ratios).clamp(-LARGEST_LOG_STEP, LARGEST_LOG_STEP)
    radial_growth = _log_ratio(fit_outer.diagonal(), expected_outer.diagonal())
    metric_shares = kernel.root.square().sum(1)

    scales = joined(kernel.scales) + typical * x.new_tensor([1, 1, 1, 1, 0])
    # A part that has faded to nothing would give no evidence, and so could never come back.
    scales[1:4] = scales[1:4].clamp(min=typical - precision.diagonal().log().mean() - FAINTEST)
    held_out = (values / precision.diagonal()[:, None]).square().mean(0)
    features = SolveFeatures(
        growth=growth.asinh(),
        freedom=(expected.relu() / rows + 1e-4).log() / 3,
        scales=scales / x.new_tensor([3, 8, 8, 8, 1]),
        towards_shorter=((slopes[:, 0] - slopes[:, 1]) / (slopes[:, 1].abs() + 1)).mul(3).asinh(),
        held_out_error=(held_out + 1e-13).log().mean() / 8,
        output_spread=output_scales.log().std(correction=0) / 2,
        value_rank=log_rank(fit) / 2,
        metric_rank=log_rank(kernel.root.T @ kernel.root) / 2,
        growth_spread=direction_steps.square().mean().add(1e-3).log() / 3,
        newness=x.new_tensor(2 / (1 + rounds_done)),
    )
    input_features = SolveInputFeatures(
        radial_growth=(radial_growth - radial_growth.mean()).mul(2).asinh(),
        radial_gradient=(gradient * metric_shares / kernel.scales.reach.mul(2).exp()).asinh() / 2,
        metric_share=(inputs * metric_shares / metric_shares.sum() + 1e-4).log() / 4,
        linear_growth=linear_growth / 3,
        linear_share=(inputs * kernel.relevance.exp() + 1e-4).log() / 4,
        linear_freedom=by_input[1].clamp(0, 1),
    )
    return Evidence(
        scales=scales,
        scale_steps=torch.cat([growth, growth.new_zeros(1)]),
        relevance=kernel.relevance,
        relevance_steps=linear_growth / 4,
        directions=kernel.root @ turn,
        direction_steps=direction_steps,
        features=torch.cat([sizes_of(x, y), joined(features)]),
        input_features=stack(input_features),
    )
