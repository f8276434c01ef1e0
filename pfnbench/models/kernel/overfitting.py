"""What the growing sample reveals about overfitting.

The kernel is fitted to the rows that the rounds have read, so their leave-one-out errors flatter it. The rows that are
new in a round have had no say in it yet, and their errors are honest.
"""

from typing import NamedTuple

import torch
from torch import Tensor

MOST_OPTIMISM = 3.0


class Overfitting(NamedTuple):
    progress: Tensor  # how much better the new rows fare than under the last round's kernel
    progress_significance: Tensor
    log_new_rows: Tensor
    optimism: Tensor  # how much worse the new rows fare than the familiar ones
    optimism_significance: Tensor
    clear_optimism: Tensor  # the log of that ratio, less its standard error, or zero


def measure_overfitting(errors: Tensor, familiar: int, forecast_errors: Tensor) -> Overfitting:
    """`errors` are this round's, of which the first `familiar` rows were read before. `forecast_errors` are the last
    round's on the others; empty if they cannot be compared."""
    errors, slack = errors + 1e-8, 2 * errors.mean() + 1e-8
    count, zero = len(forecast_errors), errors.new_zeros(())
    progress = ((forecast_errors.sum() + slack) / (errors[len(errors) - count :].sum() + slack)).log()
    optimism, standard_error = zero, zero + 1
    if 1 < familiar < len(errors) - 1:
        old, new = errors[:familiar], errors[familiar:]
        optimism = (new.mean() / old.mean()).log()
        standard_error = torch.stack([(part.var() / part.mean().square() + 0.5) / len(part) for part in (old, new)])
        standard_error = standard_error.sum().sqrt()
    return Overfitting(
        progress=(10 * progress).asinh() * 2,
        progress_significance=(progress * count**0.5).asinh() * 2,
        log_new_rows=(zero + count).log1p(),
        optimism=(3 * optimism).asinh() * 2,
        optimism_significance=(optimism / standard_error).asinh() * 2,
        clear_optimism=(optimism - standard_error).clamp(0, MOST_OPTIMISM),
    )
