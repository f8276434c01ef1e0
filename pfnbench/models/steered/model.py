"""The steered PFN, for smooth functions with many outputs.

Ridge regression gives the context's Jacobian. One attention kernel, shared by all outputs and stretched along the
Jacobian's directions, fits the curvature. Each round turns it towards the directions in which the Jacobian varies. A
network sets the kernel's ranges, its noise and the size of each turn, and then each output's blend and uncertainty.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.base import PFN
from pfnbench.models.distributions import Density, NormalBars, Rescaled
from pfnbench.models.kernel.features import width_of
from pfnbench.models.registry import ARCHITECTURES
from pfnbench.models.scaling import Scaler
from pfnbench.models.steered import evidence
from pfnbench.models.steered.head import Calibration, Head, KnownMean
from pfnbench.models.steered.kernel import Kernel, Posterior
from pfnbench.models.steered.ridge import Ridge
from pfnbench.models.steered.steering import Mixture, Steering
from pfnbench.models.steered.table import Inputs, draw_lots, sample_size, varies, without_copies
from pfnbench.priors.base import Context, Domain

# The rounds read only so many of the rows. The others show how much the fitted metric flatters those.
STEERING_SHARE, MOST_STEERING_ROWS = 0.85, 2000
# The variance takes its shape from this share of the rows, and at least so many more than there are inputs. All rows
# would double the time of a prediction.
VARIANCE_SHARE, SPARE_VARIANCE_ROWS = 0.45, 100


@dataclass(frozen=True)
class FittedTable:
    inputs: Inputs
    targets: Scaler
    posterior: Posterior
    calibration: Calibration
    # The blend of the kernel and ridge is: radial weights @ values + inputs @ slopes + intercepts.
    values: Tensor  # [rows, outputs]
    slopes: Tensor  # [inputs, outputs]
    intercepts: Tensor  # [outputs]


@ARCHITECTURES.register("steered")
class SteeredPFN(PFN):
    """A PFN for regression, whose time hardly grows with the number of outputs.

    Args:
        domain: The prior's. It must be one of regression alone.
        width: Of the networks.
        rounds: How often the metric is turned. The weights serve for any number, so it can be changed after training.

    Example:
        model = load_model("powerflow")
        model.rounds = 1  # faster, and less accurate
        mean, std = PFNRegressor(model).fit(X, Y).predict(X_new, return_std=True)
    """

    max_rows = 10_000
    inference_mode = True

    def __init__(self, domain: Domain, width: int = 64, rounds: int = 5) -> None:
        super().__init__(domain)
        if domain.kinds != ["regression"]:
            raise ValueError("The steered PFN is for regression alone. Choose a prior without classes, such as smooth.")
        if width < 4 or rounds < 0:
            raise ValueError(
                f"The steered PFN needs a width of 4 or more, and 0 or more rounds; got {width}, {rounds}."
            )
        self.rounds, sizes = rounds, width_of(evidence.Sizes)
        self.start = Steering(
            sizes + width_of(evidence.JacobianFeatures),
            width_of(evidence.JacobianInputFeatures),
            width,
            Mixture(steered=0, diagonal=0, isotropic=-2.5),
        )
        self.turn = Steering(
            sizes + evidence.SOLVE_WIDTH,
            width_of(evidence.SolveInputFeatures),
            width,
            Mixture(steered=0, diagonal=-2.2, isotropic=-6),
        )
        self.head = Head(width)

    @property
    def max_features(self) -> int:
        return 1000

    def _steer(self, x: Tensor, y: Tensor, ridge: Ridge, seen: int, rounds: int) -> tuple[Kernel, Tensor]:
        """The kernel after that many rounds, and the last summary of the evidence."""
        covariance = x.T @ x / len(x) + 1e-9 * torch.eye(x.shape[1]).to(x)
        network, found = self.start, evidence.from_jacobian(x, y, ridge)
        x, y = x[:seen], y[:seen]
        with torch.no_grad():
            for done in range(rounds):
                network, found = self.turn, evidence.from_solve(x, y, network(found, covariance)[0], done)
        return network(found, covariance)

    def _fit(self, x: Tensor, y: Tensor, categorical: Tensor) -> FittedTable:
        x, y = without_copies(x.double(), y.double())
        inputs, targets = Inputs.fit(x, categorical), Scaler.standard(y)
        x, y = inputs(x), targets(y)
        varying = varies(y)
        lots, order = draw_lots(x, y[:, varying]).sort()
        x, y = x[order], y[order]
        ridge = Ridge.fit(x, y)
        # Only the last turn has a gradient. Training stops after a random one, so each learns to give the best answer.
        rounds = int(torch.randint(self.rounds + 1, ())) if self.training else self.rounds
        seen = sample_size(lots, min(STEERING_SHARE * len(x), MOST_STEERING_ROWS)) if rounds else len(x)
        variance_rows = sample_size(lots, max(VARIANCE_SHARE * len(x), x.shape[1] + SPARE_VARIANCE_ROWS))
        kernel, summary = self._steer(x, y[:, varying], ridge.of_outputs(varying), seen, rounds)
        posterior = Posterior.of(kernel, x, y, variance_rows)
        calibration = self.head(posterior, y, ridge.held_out_errors, varying, seen, summary, rounds)
        share, (slopes, intercepts) = calibration.kernel_share, posterior.linear_function()
        blend = (share * posterior.values, ridge.coefficients.lerp(slopes, share), share * intercepts)
        return FittedTable(inputs, targets, posterior, calibration, *blend)

    def encode(self, context: Context) -> list[FittedTable]:
        return [self._fit(*table) for table in zip(context.x, context.y, context.categorical_mask(), strict=True)]

    def answer(self, state: list[FittedTable], x: Tensor) -> Density:
        reads, means = [], []
        for table, raw in zip(state, x, strict=True):
            queries = table.inputs(raw)
            weights = table.posterior.radial(queries)
            standard = table.intercepts.addmm(queries, table.slopes).addmm(weights, table.values)
            means.append(torch.addcmul(table.targets.shift, table.targets.scale, standard))
            reads.append((table, queries, weights))
        mean = torch.stack(means)

        def whole() -> Density:
            scales = [
                table.targets.scale * table.calibration.scale(table.posterior.variance(queries, weights))
                for table, queries, weights in reads
            ]
            logits = torch.stack([table.calibration.logits for table in state])[:, None]
            return Rescaled(NormalBars(logits), mean, torch.stack(scales))

        return KnownMean(mean, whole)
