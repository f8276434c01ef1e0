"""Step 4: solve with the current kernel, and measure what the rows say of it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pfnbench.models.kernel.algebra import factorise
from pfnbench.models.kernel.blocks import cut_into_blocks
from pfnbench.models.kernel.gradients import Gradients, Slopes, gradient_outer_product, likelihood_gradients
from pfnbench.models.kernel.gram import LONG_ROWS, Kernel, Moments, Parts, Points, predict
from pfnbench.models.kernel.parallel import in_parallel
from pfnbench.models.kernel.rows import Rows
from pfnbench.models.kernel.symmetric import Symmetric, strips
from pfnbench.models.kernel.targets import Targets

FORECAST_ROWS = 512


class FitSummary(NamedTuple):
    """How well the kernel predicts each row from the others. The factors bring each to a like range."""

    log_error: Tensor
    error_evenness: Tensor
    log_misfit: Tensor
    log_mean_surprise: Tensor
    mean_log_surprise: Tensor
    variance_over_noise: Tensor
    variance_spread: Tensor
    copied_share: Tensor


@dataclass(frozen=True)
class Evidence:
    gradients: Gradients
    summary: FitSummary
    targets: Targets  # under the warp that suits this kernel
    held_out: Moments  # for every row given, from the rows that were read, without itself
    outer_product: Tensor | None


@dataclass(frozen=True)
class Block:
    """One block's factorised kernel matrix. `read` are its rows, and `unread` further rows that lie in it."""

    read: Tensor
    unread: Tensor
    points: Points
    pieces: list[Parts]
    noise: Tensor
    factor: Tensor
    precision: Tensor

    @classmethod
    def build(cls, kernel: Kernel, points: Points, noise: Tensor, read: Tensor, unread: Tensor) -> "Block":
        points = points[read]
        pieces = [kernel.parts(points[down], points[across]) for down, across in strips(len(read))]
        factor, jitter = factorise(Symmetric([parts.total for parts in pieces]).lower_triangle, noise[read])
        return cls(read, unread, points, pieces, noise[read] + jitter, factor, torch.cholesky_inverse(factor).mT)


@torch.no_grad()
def weigh(
    kernel: Kernel, rows: Rows, count: int, targets: Targets, weight: Tensor, block_rows: int, jacobian: Tensor | None
) -> Evidence:
    """Reads the first `count` rows, and predicts the rest from them. With a `jacobian`, also finds the directions in
    which the fit varies."""
    points = (kernel.pruned(rows) if count > LONG_ROWS else kernel).place(rows)
    weight = weight[: len(rows)].to(rows.dense)
    noise = kernel.row_noise(targets.extra_noise[: len(rows)].to(weight), weight)
    blocks = list(
        in_parallel(
            lambda own: Block.build(kernel, points, noise, own[own < count], own[own >= count]),
            cut_into_blocks(kernel, rows, math.ceil(count / block_rows)),
        )
    )
    targets = targets.fitted_to([(block.read, block.precision) for block in blocks])
    y = targets.columns[: len(rows)].to(weight)

    alpha, mean, variance, surprise = torch.zeros_like(y), torch.empty_like(y), *weight.new_empty(2, len(rows))
    for block in blocks:
        # Leaving one row out, in closed form (Rasmussen and Williams, 2006, equation 5.12).
        alpha[block.read] = coefficients = block.precision @ y[block.read]
        with_noise = block.precision.diagonal().reciprocal()
        mean[block.read] = y[block.read] - coefficients * with_noise[:, None]
        variance[block.read] = (with_noise - block.noise).relu() + kernel.noise
        surprise[block.read] = coefficients.square().sum(1) * with_noise
    held_out, misfit = Moments(mean, variance), targets.misfit(alpha[:count])

    def measure(block: Block) -> tuple[Gradients, Tensor | None]:
        own, coefficients = rows[block.read], alpha[block.read]
        for unread in block.unread.split(FORECAST_ROWS) if len(block.unread) else ():
            new = points[unread]
            cross = kernel.parts(new, block.points).total
            forecast = predict(block.factor, coefficients, cross, kernel.prior_variance(new), kernel.noise)
            mean[unread], variance[unread] = forecast.mean, forecast.variance
        slopes, scaled = Slopes.of(block.pieces, own), coefficients / misfit.sqrt()
        return (
            likelihood_gradients(kernel, own, block.pieces, slopes, scaled, block.precision, weight[block.read]),
            None if jacobian is None else gradient_outer_product(kernel, own, slopes, coefficients, jacobian),
        )

    gradients, outer_products = zip(*in_parallel(measure, blocks), strict=True)

    error = targets.errors(held_out[:count]).to(mean) * weight[:count] + 1e-8
    surprise, log_variance = surprise[:count] / misfit + 1e-8, variance[:count].log()
    repeats = rows.key[:count].unique(return_counts=True)[1]
    summary = FitSummary(
        log_error=error.mean().log(),
        error_evenness=error.sqrt().mean().square().log() - error.mean().log(),
        log_misfit=misfit.log(),
        log_mean_surprise=surprise.mean().log() * 3,
        mean_log_surprise=(surprise + 0.01).log().mean(),
        variance_over_noise=log_variance.mean() - kernel.noise.log(),
        variance_spread=log_variance.std(correction=0),
        copied_share=repeats[repeats > 1].sum().to(y.dtype) / count * 4,
    )
    outer_product = None if jacobian is None else torch.stack(outer_products).sum(0)
    return Evidence(sum(gradients[1:], gradients[0]), summary, targets, held_out, outer_product)
