"""What the last solve is given, whichever way it is done."""

from collections.abc import Collection
from dataclasses import dataclass

from torch import Tensor

from pfnbench.models.kernel.channels import Channels
from pfnbench.models.kernel.gram import Moments
from pfnbench.models.kernel.heads import ClassHead, RegressionHead, TrackRecord
from pfnbench.models.kernel.rounds import Refined
from pfnbench.models.kernel.rows import Rows
from pfnbench.models.kernel.table import Table
from pfnbench.models.kernel.targets import Targets


@dataclass(frozen=True)
class Problem:
    """`targets` are those of all rows, under the warp that the rounds chose. `without` names removed parts."""

    table: Table
    channels: Channels
    refined: Refined
    targets: Targets
    head: ClassHead | RegressionHead
    without: Collection[str]

    def context_rows(self, index: Tensor) -> Rows:
        return self.channels.context_rows(index, self.refined.steering)

    def revised(self, targets: Targets, held_out: Moments) -> Targets:
        return targets if "propagation" in self.without else targets.revised(held_out)

    def readings(self, targets: Targets, held_out: Moments, rows: Tensor | slice) -> tuple[Tensor, Tensor]:
        """The columns to solve for at some rows, and their noise, once the head has corrected both."""
        strength = float("reweighting" not in self.without)
        columns, noise_factor = self.head.reweight(targets, held_out, self.refined.table_state, strength)  # type: ignore[arg-type]
        return columns, self.refined.kernel.row_noise(targets.extra_noise, self.table.weight[rows]) * noise_factor

    def track_record(self, rows: Tensor, latent: Moments, misfit: Tensor) -> TrackRecord:
        """`latent` is the function at these rows, each from the others."""
        weight, noise = self.table.weight[rows], self.refined.kernel.noise
        moments = Moments(latent.mean, latent.variance + noise).to(weight.dtype)
        optimism = self.refined.overfitting.clear_optimism
        return TrackRecord(rows, moments, weight / weight.sum(), misfit.to(weight).clamp(min=1e-6), optimism)
