"""Covers the context with fixed, overlapping neighbourhoods. Each query goes to the one with the nearest centre, so its
answer does not depend on other queries."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pfnbench.models.kernel.blocks import neighbourhoods, scattered
from pfnbench.models.kernel.gram import Kernel
from pfnbench.models.kernel.long.levels import NEW_LEVEL
from pfnbench.models.kernel.parallel import in_parallel
from pfnbench.models.kernel.rows import Rows

PRINCIPAL_DIRECTIONS, POWER_ITERATIONS, SAMPLE_ROWS = 32, 2, 2048
# So many columns of rare categories, the heaviest, give each level coordinates of its own, to keep its rows together.
LEVEL_COLUMNS, LEVEL_COORDINATES = 4, 3
ROWS_PER_CENTRE = 100
# A row may join the neighbourhoods of so many centres.
NEAREST_CENTRES = 6
SEARCHED_PAIRS = 2_000_000


@dataclass(frozen=True)
class Embedding:
    """A few coordinates in which rows lie about as far apart as under the kernel."""

    projection: Tensor  # [dense channels, directions]
    level_columns: Tensor
    level_spreads: Tensor

    @classmethod
    def fit(cls, kernel: Kernel, sample: Rows, level_columns: int) -> "Embedding":
        dense = sample.dense.shape[1]
        spreads, by_level = kernel.distance_weights[:dense].sqrt(), kernel.distance_weights[dense:][:level_columns]
        places = sample.dense[:SAMPLE_ROWS] * spreads
        places = places - places.mean(0)
        basis = places[:PRINCIPAL_DIRECTIONS].T
        for _ in range(POWER_ITERATIONS):
            basis = torch.linalg.qr(places.T @ (places @ basis)).Q
        heaviest = by_level.topk(min(LEVEL_COLUMNS, level_columns))
        return cls(spreads[:, None] * basis, heaviest.indices, (heaviest.values / LEVEL_COORDINATES).sqrt())

    def __call__(self, projected: Tensor, levels: Tensor) -> Tensor:
        """`projected` are the rows' dense channels times `projection`."""
        chosen = levels[:, self.level_columns, None]
        own = scattered(chosen * LEVEL_COORDINATES + torch.arange(LEVEL_COORDINATES, device=levels.device))
        own = own * self.level_spreads[:, None] * (chosen > NEW_LEVEL)
        # A table may have no channel at all.
        return functional.pad(torch.cat([projected, own.flatten(1).to(projected)], 1), (0, 1))


def _nearest(centres: Tensor, coordinates: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's nearest centres [rows, count], and by how much each one's squared distance exceeds the first's."""
    lengths = centres.square().sum(1)

    def search(some: Tensor) -> tuple[Tensor, Tensor]:
        distance, centre = torch.addmm(lengths, some.to(centres), centres.T, alpha=-2).topk(count, largest=False)
        return centre, distance - distance[:, :1]

    found = in_parallel(search, coordinates.split(max(1, SEARCHED_PAIRS // len(centres))))
    centre, margin = (torch.cat(parts) for parts in zip(*found, strict=True))
    return centre, margin


@dataclass(frozen=True)
class Cover:
    centres: Tensor  # [neighbourhoods, coordinates], float64
    members: list[Tensor]  # each neighbourhood's rows, in rising order
    home: Tensor  # [rows]: where each context row would go as a query

    @classmethod
    def build(cls, coordinates: Tensor, core_rows: int, size: int) -> "Cover":
        """A neighbourhood holds up to `size` rows: the `core_rows` or so whose home it is, then those that come closest
        to that. The leading rows must be a fair sample."""
        count = math.ceil(len(coordinates) / core_rows)
        sample = coordinates[: count * ROWS_PER_CENTRE]
        centres = torch.stack([sample[block].double().mean(0) for block in neighbourhoods(sample, sample, count)])
        # Many equal rows give centres that only rounding tells apart.
        tolerance = 1e-3 * sample.var(0).sum().sqrt() + 1e-6
        centres = centres[~(torch.cdist(centres, centres) < tolerance).tril(-1).any(1)]
        centres = centres[_nearest(centres, sample, 1)[0].unique()]

        centre, margin = _nearest(centres, coordinates, min(NEAREST_CENTRES, len(centres)))
        home, row = centre[:, 0], torch.arange(centre.numel(), device=centre.device) // centre.shape[1]
        centre, margin = centre.flatten(), margin.flatten().float()
        groups = centre.argsort(stable=True).split(centre.bincount().tolist())
        # Of equally close rows the last are taken, since the track record comes from them.
        members = [row[group[(-margin[group]).argsort(stable=True)[-size:]]].sort().values for group in groups]
        return cls(centres, members, home)

    def route(self, coordinates: Tensor) -> Tensor:
        return _nearest(self.centres, coordinates, 1)[0][:, 0]
