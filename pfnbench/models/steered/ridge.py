"""Ridge regression, with a penalty for each output. It gives the first Jacobian, and is the answer to beat."""

from dataclasses import dataclass

import torch
from torch import Tensor

TINY = 1e-30
# The penalties to choose from, as powers of ten, for each row.
LOG_PENALTIES = (-10, 4, 57)
# The prior of the log of noise over signal is a Laplace distribution, with this centre and scale.
USUAL_LOG_NOISE, LOG_NOISE_SCALE = -0.5, 2.0


@dataclass(frozen=True)
class Ridge:
    coefficients: Tensor  # [inputs, outputs]
    penalties: Tensor  # [outputs], for each row
    basis: Tensor  # [rows, rank]: orthonormal, and spans the inputs
    residuals: Tensor  # [rows, outputs]
    held_out_errors: Tensor  # [rows, outputs]: of each row's prediction from the other rows

    @classmethod
    def fit(cls, x: Tensor, y: Tensor) -> "Ridge":
        """Both are centred. Each output's penalty is its posterior mean, on a log scale.

        With few rows the likeliest penalty is often none at all, and the fit would then follow the noise.
        """
        rows, inputs = x.shape
        basis, strengths, directions = torch.linalg.svd(x, full_matrices=False)
        rank = int((strengths > 1e-7 * rows**0.5).sum())
        basis, strengths, directions = basis[:, :rank], strengths[:rank, None], directions[:rank]
        projected = basis.T @ y
        beyond = y - basis @ projected

        penalties = rows * torch.logspace(*LOG_PENALTIES, dtype=x.dtype, device=x.device)
        shrinkage = penalties / (strengths.square() + penalties)  # [rank, penalties]
        misfit = shrinkage.T @ projected.square() + beyond.square().sum(0)
        log_likelihood = (shrinkage.log().sum(0)[:, None] - (rows - 1) * (misfit + TINY).log()) / 2
        log_prior = -((penalties / inputs).log() - USUAL_LOG_NOISE).abs() / LOG_NOISE_SCALE
        chosen = (penalties.log() @ (log_likelihood + log_prior[:, None]).softmax(0)).exp()

        shrinkage = chosen / (strengths.square() + chosen)
        residuals = beyond + basis @ (shrinkage * projected)
        # One minus the leverage, summed from parts that are all positive, so that it stays precise near zero.
        freedom = (1 - 1 / rows - basis.square().sum(1, keepdim=True)).relu() + basis.square() @ shrinkage
        coefficients = directions.T @ (projected * strengths / (strengths.square() + chosen))
        return cls(coefficients, chosen / rows, basis, residuals, residuals / freedom.clamp(min=TINY))

    def of_outputs(self, chosen: Tensor) -> "Ridge":
        return Ridge(
            self.coefficients[:, chosen],
            self.penalties[chosen],
            self.basis,
            self.residuals[:, chosen],
            self.held_out_errors[:, chosen],
        )
