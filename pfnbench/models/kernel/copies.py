"""Which rows are copies of each other, also where an id, a batch label, gaps or a slight jitter tells them apart.

A copy makes a held-out row look far too easy, so the model must know them. Rows that are not exactly equal count as
copies only if their targets agree far more often than chance explains.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.kernel.blocks import neighbourhoods
from pfnbench.models.kernel.ordering import Ranks, cell_hashes
from pfnbench.models.scaling import Scaler, soft_clip

# A column may be an id or a timestamp if at least this share of its cells occur only once.
IDENTIFIER_SHARE = 0.9
# Targets agree if they differ this rarely, relative to chance, and chance would have given so many differences.
DISAGREEMENT, FEWEST_TESTS = 0.1, 5
# A row has a near copy if its nearest row is this much closer than its tenth nearest. A table needs a share of such
# rows, among so many that are probed.
NEAR, NEIGHBOURS, NEAR_SHARE, PROBES = 0.1, 10, 0.3, 64
# Copies are looked for within blocks of neighbouring rows.
BLOCK_ROWS, SEARCH_ROWS = 4096, 1024
ROUNDING, FEWEST_SHARED = 1e-5, 3


def _equal_pairs(keys: Tensor) -> Tensor:
    """How many pairs of rows are equal, in each column of `keys`."""
    return (Ranks.of(keys).equal - 1).sum(0) / 2


def targets_agree(key: Tensor, y: Tensor) -> bool:
    """Whether rows of one key share their target far more often than chance explains."""
    target = cell_hashes(y[:, None])[:, 0]
    same_key, same_target, same_both = _equal_pairs(torch.stack([key, target, key + target], 1)).tolist()
    by_chance = same_key * (1 - 2 * same_target / (len(y) * (len(y) - 1)))
    return by_chance >= FEWEST_TESTS and same_key - same_both <= DISAGREEMENT * by_chance


def identifiers(x: Tensor, ranks: Ranks, y: Tensor, categorical: Tensor) -> Tensor:
    """[columns]: those in which copies of a row may differ."""
    unique = ((ranks.equal == 1) & ~x.isnan()).sum(0) >= IDENTIFIER_SHARE * len(x)
    hashes = cell_hashes(x)
    if not (unique.any() and targets_agree(hashes[:, ~unique].sum(1), y)):
        unique = unique & categorical & (x.shape[1] > 1)

    # One more column may be a label such as the batch, if leaving it out makes many more copies of measured rows.
    distinct = ranks.equal.double().reciprocal().sum(0) * ~unique
    if x.shape[1] < 2 or not len(x) / NEIGHBOURS <= distinct.max() < IDENTIFIER_SHARE * len(x):
        return unique
    key = hashes[:, ~unique].sum(1, keepdim=True)
    without_each = key - hashes * ~unique
    pairs = _equal_pairs(without_each)
    label = pairs.argmax()
    measured = distinct.index_fill(0, label, 0).max() >= 0.8 * len(without_each[:, label].unique())
    if measured and pairs[label] > 1.5 * _equal_pairs(key) + len(x) / 10 and targets_agree(without_each[:, label], y):
        return unique.index_fill(0, label, True)
    return unique


@dataclass(frozen=True)
class NearCopies:
    """A row within `radius` of a context row takes that row's key."""

    scaler: Scaler
    measured: Tensor  # [columns]: those with so many values that two rows do not agree in them by chance
    places: Tensor  # [rows, columns]
    leader: Tensor  # [rows]: the first of each row's copies
    keys: Tensor  # [rows]
    radius: Tensor

    @classmethod
    def find(cls, x: Tensor, y: Tensor, exact_keys: Tensor) -> "NearCopies | None":
        """The leading rows of `x` must be a fair sample."""
        if x.shape[1] < 2 or len(x) < NEIGHBOURS:
            return None
        sample = x[:BLOCK_ROWS]
        scaler, measured = Scaler.robust(sample), (sample.sort(0).values.diff(dim=0) > 0).sum(0) > len(sample) / 4
        places, probes = _places(scaler, measured, x), slice(PROBES)
        distance = _distances(places[probes], places).masked_fill_(exact_keys[probes, None] == exact_keys, torch.inf)
        nearest = distance.topk(min(NEIGHBOURS, len(x) // 2), largest=False).values
        close = (nearest[:, 0] < NEAR * nearest[:, -1]) & nearest[:, -1].isfinite()
        if close.sum() < NEAR_SHARE * len(close):
            return None
        radius = (3 * nearest[close, 0].median()).clamp(min=ROUNDING)
        # Each row follows the first row within the radius, and then that row's own leader.
        leader, filled = torch.empty_like(exact_keys), places.nan_to_num()
        for block in neighbourhoods(filled, filled, math.ceil(len(x) / BLOCK_ROWS)):
            for some in block.split(SEARCH_ROWS):
                near = (_distances(places[some], places[block]) <= radius) | (
                    exact_keys[some, None] == exact_keys[block]
                )
                leader[some] = block[near.byte().argmax(1)]
        leader = leader[leader]
        keys = exact_keys[leader]
        return cls(scaler, measured, places, leader, keys, radius) if targets_agree(keys, y) else None

    def __call__(self, x: Tensor, exact_keys: Tensor) -> Tensor:
        places, size = _places(self.scaler, self.measured, x), max(1, SEARCH_ROWS * BLOCK_ROWS // len(self.places))
        found = [_distances(some, self.places).min(1) for some in places.split(size)]
        distance, row = (torch.cat(parts) for parts in zip(*found, strict=True))
        return torch.where(distance <= self.radius, self.keys[row], exact_keys)


def find_near_copies(x: Tensor, y: Tensor, descriptive: Tensor) -> tuple[Tensor, NearCopies | None]:
    """The descriptive columns, and the near copies in them. Copies with different gaps can hide an identifier from
    `identifiers`, so a table with gaps is first searched without the columns whose values never recur."""
    hashes, sample = cell_hashes(x), x[:BLOCK_ROWS]
    if sample.isnan().any():
        fewer = descriptive & (sample.sort(0).values.diff(dim=0) == 0).any(0)
        found = None if fewer.equal(descriptive) else NearCopies.find(x[:, fewer], y, hashes[:, fewer].sum(1))
        if found and found.measured.any():
            return fewer, found
    return descriptive, NearCopies.find(x[:, descriptive], y, hashes[:, descriptive].sum(1))


def _places(scaler: Scaler, measured: Tensor, x: Tensor) -> Tensor:
    """A gap in a measured column stays one. Any other lies apart from every value."""
    places = soft_clip(scaler(x), 5.0)
    return torch.where(measured, places, places.nan_to_num(6.0))


def _distances(left: Tensor, right: Tensor) -> Tensor:
    """Over the columns that both rows have. It is infinite where those are too few to show anything."""
    if not (left.isnan().any() or right.isnan().any()):
        return torch.cdist(left, right)
    (has_left, left), (has_right, right) = (((~rows.isnan()).to(rows), rows.nan_to_num()) for rows in (left, right))
    squared = left.square() @ has_right.T + has_left @ right.square().T - 2 * left @ right.T
    shared, columns = has_left @ has_right.T, left.shape[1]
    too_few = shared < min(columns, max(FEWEST_SHARED, columns / 4))
    return (squared.relu() * columns / shared).sqrt().masked_fill(too_few, torch.inf)
