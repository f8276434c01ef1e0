"""The products and factorisations that are most of the kernel PFN's time."""

from collections.abc import Callable

import torch
from torch import Tensor

from pfnbench.models.kernel.symmetric import strips

# On AMD processors MKL, which PyTorch multiplies with, leaves AVX-512 unused. oneDNN uses it, and is twice as fast.
# Its product is a private operator, so the plain one serves wherever a release of PyTorch lacks it.
WIDE_VECTORS = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise")
# oneDNN compiles a routine for each shape, which a small product does not repay.
FEWEST_MULTIPLICATIONS = 5e6
PANEL_COLUMNS = 512
FEWEST_PANELS = 6
SMALLEST_HALVED = 128


def _suits_onednn(matrix: Tensor) -> bool:
    return WIDE_VECTORS and matrix.is_cpu and matrix.dtype == torch.float32 and not torch.is_grad_enabled()


def dot_products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T`."""
    if _suits_onednn(left) and left.numel() * len(right) >= FEWEST_MULTIPLICATIONS:
        return torch.ops.mkldnn._linear_pointwise(left.contiguous(), right.contiguous(), None, "none", [], "")
    return left @ right.T


def cholesky_by_panels(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """As `torch.linalg.cholesky_ex`, but in place, and with most of the work in `dot_products`."""
    for start in range(0, len(matrix), PANEL_COLUMNS):
        here, below = slice(start, start + PANEL_COLUMNS), slice(start + PANEL_COLUMNS, None)
        block, failed = torch.linalg.cholesky_ex(matrix[here, here])
        if failed:
            break
        panel = torch.linalg.solve_triangular(block, matrix[below, here].T, upper=False).T.contiguous()
        matrix[here, here], matrix[below, here], rest = block, panel, matrix[below, below]
        for down, across in strips(len(rest)):
            rest[down, across].sub_(dot_products(panel[down], panel[across]))
    return matrix.tril_(), failed


def factorise(lower_triangle: Callable[[], Tensor], noise: Tensor) -> tuple[Tensor, Tensor]:
    """The Cholesky factor of a matrix plus noise, and how much more noise it took for the factor to exist.

    Each attempt builds the matrix anew, so that a large one is never held twice.
    """
    for jitter in (0, *(10.0**power for power in range(-6, 0))):
        matrix = lower_triangle()
        diagonal = matrix.diagonal()
        added = jitter * diagonal.detach().mean()
        diagonal += noise + added
        by_panels = _suits_onednn(matrix) and len(matrix) > FEWEST_PANELS * PANEL_COLUMNS
        factor, failed = cholesky_by_panels(matrix) if by_panels else torch.linalg.cholesky_ex(matrix)
        if not failed and factor.diagonal().isfinite().all():
            return factor, added
    raise FloatingPointError("The kernel matrix could not be factorised, even with added noise.")


def solve(factor: Tensor, columns: Tensor) -> Tensor:
    """As `torch.cholesky_solve`, which copies the factor."""
    half = torch.linalg.solve_triangular(factor, columns, upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True)


def inverted(factor: Tensor) -> Tensor:
    """The inverse of a lower triangle, by halves, so that most of the work is in products."""
    if len(factor) <= SMALLEST_HALVED:
        return torch.linalg.solve_triangular(factor, torch.eye(len(factor)).to(factor), upper=False)
    upper, lower = slice(len(factor) // 2), slice(len(factor) // 2, None)
    inverse = factor.new_zeros(factor.shape)
    first, second = inverted(factor[upper, upper]), inverted(factor[lower, lower])
    inverse[upper, upper], inverse[lower, lower] = first, second
    inverse[lower, upper] = -second @ (factor[lower, upper] @ first)
    return inverse


def whitened(rows: Tensor, inverse_factor: Tensor) -> Tensor:
    """`rows @ inverse_factor.T`. Strips skip the triangle's zeros, and are faster than a triangular solve."""
    pieces = [dot_products(rows[:, across], inverse_factor[down, across]) for down, across in strips(rows.shape[1])]
    return torch.cat(pieces, 1)


def whitening(z: Tensor, correlation: Tensor, ridge: float) -> Tensor:
    """(correlation + ridge · I)^(−1/2). With more columns than rows, it comes from the smaller matrix z zᵀ."""
    rows, columns = z.shape
    if columns <= rows:
        return matrix_power(correlation, -0.5, ridge)
    values, vectors = torch.linalg.eigh((z @ z.T).double() / rows)
    directions, root = vectors.to(z).T @ z / rows**0.5, (values.clamp(min=0) + ridge).sqrt()
    # This is (1 / root − 1 / √ridge) / value, in a form that is finite at a value of zero.
    shrink = -1 / (root * ridge**0.5 * (root + ridge**0.5))
    return directions.T @ (shrink.to(z)[:, None] * directions) + torch.eye(columns).to(z) / ridge**0.5


def matrix_power(symmetric: Tensor, power: float, ridge: float = 0.0) -> Tensor:
    values, vectors = torch.linalg.eigh(symmetric.double())
    return ((vectors * (values.clamp(min=0) + ridge).pow(power)) @ vectors.T).to(symmetric.dtype)
