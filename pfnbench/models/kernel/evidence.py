"""Step 3: solve with the current kernel, and measure what the marginal likelihood says of every weight.

Each gradient comes in two parts: how much a weight helps the fit, and how much complexity it costs.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.models.kernel.algebra import dot_products, factorise
from pfnbench.models.kernel.gram import ADDITIVE, ROUGH, SMOOTH, Kernel, Moments, Parts, Points, Rows
from pfnbench.models.kernel.symmetric import Symmetric, strips
from pfnbench.models.kernel.targets import Targets

SUMMARY_SIZE = 11


@dataclass(frozen=True)
class Evidence:
    weights: Tensor  # [channels, 3 kernels, (fit, complexity)]
    scalars: Tensor  # [(smooth, rough, copy, noise), (fit, complexity)]
    summary: Tensor  # [SUMMARY_SIZE]
    points: Points
    factor: Tensor
    coefficients: Tensor
    held_out: Moments
    slopes: tuple[Symmetric, Symmetric]  # minus each distance kernel's derivative by squared distance


def _gradients(
    kernel: Kernel, channels: Tensor, pieces: list[Parts], scaled: Tensor, precision: Tensor
) -> tuple[Tensor, Tensor, tuple[Symmetric, Symmetric]]:
    """Sums over all pairs of rows: `Evidence`'s weights, scalars and slopes. The slopes overwrite `pieces`."""
    count = len(channels)
    by_scalar, pair_sums = channels.new_zeros(3, 2), channels.new_zeros(4, count)
    crossed = channels.new_zeros(5, channels.shape[1])
    for (down, across), parts in zip(strips(count), pieces, strict=True):
        # Each pair's weight in the fit and the complexity of the smooth and rough kernels, then in the additive's
        # complexity. The strips count every pair once, so a diagonal block, which has it twice, is halved.
        pairs = channels.new_empty(5, *parts.total.shape)
        sides = pairs[3:]
        torch.mm(scaled[down], scaled[across].T, out=sides[0])
        sides[1] = precision[down, across]
        sides[..., down] /= 2
        by_scalar[0] += sides.flatten(1) @ parts.smooth.flatten()
        by_scalar[1] += sides.flatten(1) @ parts.rough.flatten()
        by_scalar[2] += sides[:, *parts.copies].sum(1) * kernel.copy_scale

        parts.smooth.div_(parts.smooth_base)[parts.copies] = 0
        parts.rough.div_(parts.rough_distance).mul_(0.5)[parts.copies] = 0
        torch.mul(sides, parts.smooth, out=pairs[:2])
        torch.mul(sides[0], parts.rough, out=pairs[2])
        torch.mul(sides[1], parts.rough, out=pairs[3])
        pair_sums[:, down] += pairs[:4].sum(2)
        pair_sums[:, across] += pairs[:4].sum(1)
        crossed += dot_products(pairs, channels[across].T).mul_(channels[down]).sum(1)

    by_distance = 4 * crossed[:4] - 2 * pair_sums @ channels.square()
    by_weight = torch.cat([by_distance, (scaled.T @ channels).square().sum(0, keepdim=True), 2 * crossed[4:]])
    by_noise = torch.stack([scaled.square().sum(), precision.trace()]) * kernel.noise
    return (
        (by_weight.unflatten(0, (3, 2)) * kernel.weights[:, None]).permute(2, 0, 1),
        torch.cat([2 * by_scalar, by_noise[None]]),
        (Symmetric([parts.smooth for parts in pieces]), Symmetric([parts.rough for parts in pieces])),
    )


def _optimism(fresh: Tensor, errors: Tensor) -> list[Tensor]:
    """How much better the newest rows look now than before the kernel had read them: a direct sign of overfitting."""
    slack = 2 * errors.mean()
    ratio = ((fresh.sum() + slack) / (errors[len(errors) - len(fresh) :].sum() + slack)).log()
    return [(10 * ratio).asinh() * 2, (ratio * len(fresh) ** 0.5).asinh() * 2, ratio.new_tensor(len(fresh)).log1p()]


@torch.no_grad()
def weigh(kernel: Kernel, rows: Rows, targets: Targets, fresh_errors: Tensor) -> Evidence:
    """`fresh_errors` are the previous round's errors on the rows that are new in this one."""
    count, channels, previous_warp = len(rows), rows.channels, targets.chosen
    points = kernel.place(rows)
    pieces = [kernel.parts(points[down], points[across]) for down, across in strips(count)]
    extra_noise = targets.extra_noise[:count].to(channels)
    factor, _ = factorise(Symmetric([parts.total for parts in pieces]).lower_triangle, kernel.noise + extra_noise)
    precision = torch.cholesky_inverse(factor).mT
    targets.choose(precision)
    y = targets.columns[:count].to(precision)
    coefficients = precision @ y
    misfit = targets.misfit(coefficients)
    by_weight, by_scalar, slopes = _gradients(kernel, channels, pieces, coefficients / misfit.sqrt(), precision)

    variance = precision.diagonal().reciprocal()
    residual = coefficients * variance[:, None]
    surprise = (residual * coefficients).sum(1) / misfit + 1e-8
    mean, variance = y - residual, (variance - extra_noise).maximum(kernel.noise)
    error = targets.errors(Moments(mean, variance)).to(mean) + 1e-8
    _, repeats = rows.key.unique(return_counts=True)
    summary = torch.stack(
        [
            error.mean().log(),
            error.sqrt().mean().square().log() - error.mean().log(),
            misfit.log(),
            surprise.mean().log() * 3,
            (surprise + 0.01).log().mean(),
            (variance.log().mean() - kernel.noise.log()),
            variance.log().std(correction=0),
            repeats[repeats > 1].sum().to(y.dtype) / count * 4,
            *_optimism(fresh_errors.to(error) if targets.chosen == previous_warp else error[:0], error),
        ]
    )
    summary = summary.clamp(-12, 12) / 3
    return Evidence(by_weight, by_scalar, summary, points, factor, coefficients, Moments(mean, variance), slopes)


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
            sums = slope @ (target[:, None] * functional.pad(moved, (0, 1), value=1))
            gradient = gradient + 2 * (sums[:, :-1] - sums[:, -1:] * moved)
        total += gradient.T @ gradient
    return total
