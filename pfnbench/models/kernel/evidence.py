"""Step 3: solve with the current kernel, and measure what the marginal likelihood says of every weight.

Each gradient comes in two parts: how much a weight helps the fit, and how much complexity it costs.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.kernel.gram import ADDITIVE, ROUGH, SMOOTH, Kernel, Moments, Rows, factorise
from pfnbench.models.kernel.targets import Targets

SUMMARY_SIZE = 11


@dataclass(frozen=True)
class Evidence:
    weights: Tensor  # [channels, 3 kernels, (fit, complexity)]
    scalars: Tensor  # [(smooth, rough, copy, noise), (fit, complexity)]
    summary: Tensor  # [SUMMARY_SIZE]
    factor: Tensor
    coefficients: Tensor
    held_out_mean: Tensor
    held_out_variance: Tensor
    slopes: tuple[Tensor, Tensor]  # minus each distance kernel's derivative by squared distance


def _distance_gradient(pair_weights: Tensor, channels: Tensor, squares: Tensor) -> Tensor:
    """For each channel, minus the sum over pairs of pair weight times squared difference."""
    return 2 * ((channels * (pair_weights @ channels)).sum(0) - pair_weights.sum(1) @ squares)


def _optimism(fresh: Tensor, errors: Tensor) -> list[Tensor]:
    """How much better the newest rows look now than before the kernel had read them: a direct sign of overfitting."""
    slack = 2 * errors.mean()
    ratio = ((fresh.sum() + slack) / (errors[len(errors) - len(fresh) :].sum() + slack)).log()
    return [(10 * ratio).asinh() * 2, (ratio * len(fresh) ** 0.5).asinh() * 2, ratio.new_tensor(len(fresh)).log1p()]


@torch.no_grad()
def weigh(kernel: Kernel, rows: Rows, targets: Targets, fresh_errors: Tensor) -> Evidence:
    """`fresh_errors` are the previous round's errors on the rows that are new in this one."""
    count, channels, previous_warp = len(rows), rows.channels, targets.chosen
    parts = kernel.parts(rows, rows)
    extra_noise = targets.extra_noise[:count].to(channels)
    factor = factorise(parts.total, kernel.noise + extra_noise)
    precision = torch.cholesky_inverse(factor).mT
    targets.choose(precision)
    y = targets.columns[:count].to(precision)
    coefficients = precision @ y
    misfit = targets.misfit(coefficients)
    scaled = coefficients / misfit.sqrt()
    sides = (scaled @ scaled.T, precision)

    by_scalar = [side.flatten() @ matrix.flatten() for matrix in (parts.smooth, parts.rough) for side in sides]
    by_scalar += [side[parts.copies].sum() * kernel.copy_scale for side in sides]
    by_scalar += [side.trace() * kernel.noise for side in sides]

    slopes = (parts.smooth.div_(parts.smooth_base), parts.rough.div_(parts.rough_distance).mul_(0.5))
    squares, by_weight = channels.square(), []
    for slope in slopes:
        slope[parts.copies] = 0
        products = (torch.mul(side, slope, out=parts.total) for side in sides)
        by_weight.append(torch.stack([_distance_gradient(product, channels, squares) for product in products]))
    by_weight.append(torch.stack([(channels.T @ scaled).square().sum(1), (channels * (precision @ channels)).sum(0)]))

    variance = precision.diagonal().reciprocal()
    residual = coefficients * variance[:, None]
    surprise = (residual * coefficients).sum(1) / misfit + 1e-8
    mean, variance = y - residual, (variance - extra_noise).maximum(kernel.noise)
    error = targets.errors(Moments(mean, variance)).to(mean) + 1e-8
    summary = torch.stack(
        [
            error.mean().log(),
            error.sqrt().mean().square().log() - error.mean().log(),
            misfit.log(),
            surprise.mean().log() * 3,
            (surprise + 0.01).log().mean(),
            (variance.log().mean() - kernel.noise.log()),
            variance.log().std(correction=0),
            (parts.copies[0].bincount() > 1).to(y.dtype).mean() * 4,
            *_optimism(fresh_errors.to(error) if targets.chosen == previous_warp else error[:0], error),
        ]
    )
    return Evidence(
        (torch.stack(by_weight) * kernel.weights[:, None]).permute(2, 0, 1),
        torch.stack(by_scalar).reshape(4, 2),
        summary.clamp(-12, 12) / 3,
        factor,
        coefficients,
        mean,
        variance,
        slopes,
    )


@torch.no_grad()
def gradient_outer_product(kernel: Kernel, rows: Rows, evidence: Evidence, jacobian: Tensor) -> Tensor:
    """The fit's gradient by the numeric columns, times itself, summed over rows and targets: [columns, columns].

    `jacobian` [channels, columns] is each channel's average slope by each column.
    """
    coefficients = evidence.coefficients
    if coefficients.shape[1] == 2:
        coefficients = coefficients[:, :1]  # two classes mirror each other
    pulled = [rows.channels @ (weights[:, None] * jacobian) for weights in kernel.weights]
    total = jacobian.new_zeros(jacobian.shape[1], jacobian.shape[1])
    for target in coefficients.T:
        gradient = target @ pulled[ADDITIVE]
        for slope, moved in zip(evidence.slopes, (pulled[SMOOTH], pulled[ROUGH]), strict=True):
            gradient = gradient + 2 * (slope @ (target[:, None] * moved) - (slope @ target)[:, None] * moved)
        total += gradient.T @ gradient
    return total
