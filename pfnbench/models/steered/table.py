"""One table as the steered PFN reads it: dense, standardised, and without constant columns or copied rows."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.models.kernel.rows import first_places
from pfnbench.models.scaling import Scaler

# Categories share this many indicator columns; the commonest get them.
MOST_INDICATORS = 1000
FARTHEST = 100.0
# With at least this many distinct targets for each distinct row, equal rows are copies rather than chance.
CONTINUOUS_SHARE = 0.9


def without_copies(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """A copied row would predict itself when left out, and so hide the noise."""
    if len(y.sum(1).unique()) == len(y):
        return x, y
    _, group = torch.cat([x.nan_to_num(torch.inf), y], 1).unique(dim=0, return_inverse=True)
    first = first_places(group).unique()
    copied = len(first) > 2 and len(y.unique(dim=0)) >= CONTINUOUS_SHARE * len(first)
    return (x[first], y[first]) if copied else (x, y)


def varies(standardised: Tensor) -> Tensor:
    """Which columns are not constant. If all are, the first one stands in, so that no matrix is empty."""
    varying = standardised.nan_to_num().abs().amax(0) > 0.5
    varying[0] |= ~varying.any()
    return varying


def draw_lots(x: Tensor, y: Tensor) -> Tensor:
    """A number from 0 to 1 for each row, by which samples of the rows are taken.

    It is a hash of the row's standardised values, so neither units nor the order of rows or columns matter.
    """
    return (997 * (x.sum(1) + 2**0.5 * y.sum(1)) + 0.37).remainder(1)


def sample_size(lots: Tensor, wanted: float) -> int:
    """About `wanted`. Rows of equal lots stay together, and a sample too small to use is replaced by all rows."""
    size = int((lots < wanted / len(lots)).sum())
    return size if size >= 3 else len(lots)


@dataclass(frozen=True)
class Inputs:
    """Maps raw rows to [rows, inputs]: standardised numbers with gaps at the mean, then centred indicators."""

    numeric: Tensor  # the columns of numbers that vary
    scaler: Scaler
    column: Tensor  # of each indicator
    code: Tensor
    share: Tensor

    @classmethod
    def fit(cls, x: Tensor, categorical: Tensor) -> "Inputs":
        levels = [x.new_empty(0, 3)]
        for column in categorical.nonzero()[:, 0].tolist():
            codes, counts = x[:, column].nan_to_num(-1).unique(return_counts=True)
            levels.append(torch.stack([torch.full_like(codes, column), codes, counts.to(x) / len(x)], 1))
        table = torch.cat(levels)
        table = table[table[:, 2] < 1]
        column, code, share = table[table[:, 2].argsort(descending=True, stable=True)[:MOST_INDICATORS]].T
        scaler = Scaler.standard(x)
        numeric = varies(scaler(x).masked_fill(categorical, 0)).nonzero()[:, 0]
        return cls(numeric, Scaler(scaler.shift[:, numeric], scaler.scale[:, numeric]), column.long(), code, share)

    def __call__(self, x: Tensor) -> Tensor:
        numbers = self.scaler(x[:, self.numeric]).nan_to_num_().clamp_(-FARTHEST, FARTHEST)
        if not len(self.column):
            return numbers
        indicators = (x[:, self.column].nan_to_num(-1) == self.code).double()
        return torch.cat([numbers, 2**0.5 * (indicators - self.share)], 1)
