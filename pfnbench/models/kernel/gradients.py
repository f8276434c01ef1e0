"""The marginal likelihood's gradient for one block of rows, by every weight at once.

With precision P = K⁻¹ and coefficients α = P y, it has two sides (Rasmussen and Williams, 2006, equation 5.9):

    2 ∂ log p(y) / ∂ log θ = Σ_ab α_a α_b ∂K_ab/∂log θ  −  Σ_ab P_ab ∂K_ab/∂log θ.

The first, the fit, is how much θ helps to explain y. The second, the complexity, is what it costs.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.models.kernel.algebra import dot_products
from pfnbench.models.kernel.blocks import scattered
from pfnbench.models.kernel.gram import ADDITIVE, ROUGH, SMOOTH, Kernel, Parts
from pfnbench.models.kernel.rows import Pairs, Rows
from pfnbench.models.kernel.symmetric import Symmetric, strips

FIT, COMPLEXITY = range(2)
MOST_TARGETS = 12


@dataclass(frozen=True)
class Gradients:
    weights: Tensor  # [channels, 3 kernels, 2 sides]
    scalars: Tensor  # [(smooth, rough, copy, noise), 2 sides]

    def __add__(self, other: "Gradients") -> "Gradients":
        return Gradients(self.weights + other.weights, self.scalars + other.scalars)


@dataclass(frozen=True)
class Slopes:
    """Minus each distance kernel's derivative by its squared distance."""

    smooth: Symmetric
    rough: Symmetric

    @classmethod
    def of(cls, pieces: list[Parts], rows: Rows) -> "Slopes":
        smooth, rough = [], []
        for (down, _), parts in zip(strips(len(rows)), pieces, strict=True):
            smooth.append(parts.smooth / parts.smooth_base)
            rough.append(torch.div(parts.rough, parts.rough_distance).mul_(0.5))
            # Identical rows add nothing to a gradient but their rounding errors, which are large.
            identical = rows.identity[down][parts.copies.down] == rows.identity[parts.copies.across]
            places = Pairs(parts.copies.down[identical], parts.copies.across[identical])
            smooth[-1][places] = rough[-1][places] = 0
        return cls(Symmetric(smooth), Symmetric(rough))


def likelihood_gradients(
    kernel: Kernel, rows: Rows, pieces: list[Parts], slopes: Slopes, alpha: Tensor, precision: Tensor, weight: Tensor
) -> Gradients:
    """Each side is a sum over pairs of rows with a matrix S, which is ααᵀ or P. For a channel c,

        distance kernels:  −w_c Σ_ab S_ab slope_ab (a_c − b_c)² = w_c Σ_ab S_ab slope_ab (2 a_c b_c − a_c² − b_c²),
        additive kernel:    w_c Σ_ab S_ab a_c b_c,

    so one matrix product serves all channels. The strips hold each pair once, hence the doubled sums.
    """
    dense, coded = rows.dense, rows.codes.shape[1]
    by_scale = dense.new_zeros(3, 2)
    row_sums = dense.new_zeros(2, 2, len(rows))  # Σ_b S_ab slope_ab, by distance kernel and side
    distance_products = dense.new_zeros(2, 2, dense.shape[1] + coded)  # Σ_ab S_ab slope_ab a_c b_c
    additive_products = dense.new_zeros(2, dense.shape[1] + coded)  # Σ_ab S_ab a_c b_c

    for index, ((down, across), parts) in enumerate(zip(strips(len(rows)), pieces, strict=True)):
        sides = dense.new_empty(2, *parts.total.shape)
        torch.mm(alpha[down], alpha[across].T, out=sides[FIT])
        sides[COMPLEXITY] = precision[down, across]
        sides[..., down] /= 2  # a block on the diagonal has each pair twice
        by_scale[0] += sides.flatten(1) @ parts.smooth.flatten()
        by_scale[1] += sides.flatten(1) @ parts.rough.flatten()
        by_scale[2] += sides[:, *parts.copies].sum(1) * kernel.copy_scale

        sloped = dense.new_empty(2, *sides.shape)
        torch.mul(sides, slopes.smooth.pieces[index], out=sloped[SMOOTH])
        torch.mul(sides, slopes.rough.pieces[index], out=sloped[ROUGH])
        row_sums[..., down] += sloped.sum(-1)
        row_sums[..., across] += sloped.sum(-2)

        here, there, count = dense[down], dense[across].T, dense.shape[1]
        distance_products[..., :count] += dot_products(sloped, there).mul_(here).sum(-2)
        additive_products[COMPLEXITY, :count] += dot_products(sides[COMPLEXITY], there).mul_(here).sum(0)
        if coded:
            distance_products.index_add_(2, count + parts.match_channel, sloped[..., *parts.matches])
            additive_products.index_add_(1, count + parts.match_channel, sides[:, *parts.matches])

    # The additive kernel's fit factorises, so it needs no pass over the pairs.
    additive_products[FIT, : dense.shape[1]] = (alpha.T @ dense).square().sum(0) / 2
    by_distance = 4 * distance_products - 2 * row_sums @ rows.squares()
    by_weight = torch.cat([by_distance, 2 * additive_products[None]]) * kernel.weights[:, None]
    by_noise = torch.stack([alpha.square().sum(1), precision.diagonal()]) @ weight.reciprocal() * kernel.noise
    return Gradients(by_weight.permute(2, 0, 1), torch.cat([2 * by_scale, by_noise[None]]))


def gradient_outer_product(kernel: Kernel, rows: Rows, slopes: Slopes, alpha: Tensor, jacobian: Tensor) -> Tensor:
    """Σ_rows ∇f ∇fᵀ over the numeric columns, for the fit f = Σ_b α_b k(·, b), as in recursive feature machines
    (Radhakrishnan et al., 2024). `jacobian` [dense channels, columns] is each channel's average slope by each column.
    """
    if alpha.shape[1] == 2:
        alpha = alpha[:, :1]  # two classes mirror each other
    elif alpha.shape[1] > MOST_TARGETS:
        # The sum over many classes is estimated from a few random sums of them. A class's factors follow its
        # heaviest row, so that they do not depend on how classes are numbered.
        places = alpha.argmax(0)[:, None] * MOST_TARGETS + torch.arange(MOST_TARGETS, device=alpha.device)
        alpha = alpha @ scattered(places).to(alpha)
    pulled = [rows.dense @ (weights[: len(jacobian), None] * jacobian) for weights in kernel.weights]
    total = jacobian.new_zeros(jacobian.shape[1], jacobian.shape[1])
    for target in alpha.T:
        gradient = target @ pulled[ADDITIVE]
        for slope, moved in ((slopes.smooth, pulled[SMOOTH]), (slopes.rough, pulled[ROUGH])):
            sums = slope @ (target[:, None] * functional.pad(moved, (0, 1), value=1))
            gradient = gradient + 2 * (sums[:, :-1] - sums[:, -1:] * moved)
        total += gradient.T @ gradient
    return total
