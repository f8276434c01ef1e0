"""Step 2: each column of one table becomes a few channels, from the context's statistics alone."""

from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor

from pfnbench.models.kernel.algebra import whitening
from pfnbench.models.kernel.donors import MOST_DONORS, Donors
from pfnbench.models.kernel.far_cells import FarCells
from pfnbench.models.kernel.ordering import cell_hashes, scramble
from pfnbench.models.kernel.ramps import Ramps
from pfnbench.models.kernel.rows import Rows, first_places
from pfnbench.models.kernel.table import Table
from pfnbench.models.scaling import Scaler, soft_clip

# A category has a channel of its own if it fills 1/64 of the rows; more on tables with very many categorical columns.
MOST_LEVELS, FEWEST_LEVELS, LEVEL_CHANNELS = 64, 8, 2000
# A column needs this many gaps, errors or rare categories, to teach what they mean.
FEWEST_EXAMPLES = 8
# In standard deviations. A trend in a column with light tails goes on far past its range; heavy tails are clipped.
LIGHT_TAIL, TREND_LIMIT, ROBUST_LIMIT, PLAIN_LIMIT = 4.5, 200.0, 5.0, 10.0


class Kind(IntEnum):
    STEERED = 0  # the columns mixed along the directions in which the current fit varies
    WHITENED = 1  # the column with its correlations to the others taken out
    ROBUST = 2  # a clipped z-score that ignores outliers
    LINEAR = 3  # a plain z-score, which lets trends extrapolate
    RANK = 4  # a rank-Gaussian
    STEP = 5  # a ramp between two quantiles; squared distance over steps acts like L1, as trees do
    LEVEL = 6  # one common category
    MISSING = 7  # whether the cell is a gap
    FAR = 8  # the size of what looks like an error, in case it is real and matters
    # The rest are codes, which match or do not: each acts as a one-hot vector whose entries share a weight.
    RARE_LEVEL = 9  # any of the column's other categories
    UNKNOWN = 10  # the value behind a gap, which matches no other row's


@dataclass(frozen=True)
class Layout:
    """What each channel is: its kind, the column it reads, and for a step how far it lies from the median."""

    kind: Tensor
    column: Tensor
    place: Tensor


def common_levels(x: Tensor, nominal: Tensor) -> tuple[Tensor, Tensor]:
    """The column and code of each category that gets a channel of its own."""
    levels = max(FEWEST_LEVELS, min(MOST_LEVELS, LEVEL_CHANNELS // max(1, len(nominal))))
    found = [x.new_zeros(2, 0)]
    for column in nominal.tolist():
        cells = x[:, column][~x[:, column].isnan()]
        # In order of appearance, so that not even the rounding of sums depends on how they are numbered.
        firsts, counts = first_places(cells).unique(return_counts=True)
        codes = cells[firsts[counts >= max(2, len(x) / levels)]]
        found.append(torch.stack([torch.full_like(codes, column), codes]))
    columns, codes = torch.cat(found, 1)
    return columns.long(), codes


class Channels:
    """Maps rows [rows, columns] to `Rows`, whose channels are centred and ordered by `Kind`.

    Attributes named for a sort of column, such as `numeric` and `gappy`, hold those columns' indices. Categories, steps
    and scales come from all rows. `context` holds the channels of the rows in `sample`.
    """

    def __init__(self, table: Table, sample: Tensor, dtype: torch.dtype) -> None:
        self.dtype, self.table, self.sample = dtype, table, sample
        self.far_cells = FarCells(table.x, table.categorical)
        self.accepted = x = table.x.masked_fill(self.far_cells.errors, torch.nan)
        low, high = self.far_cells.lowest, self.far_cells.highest
        many_valued = ((x > low) & (x < high)).any(0)
        is_nominal = table.categorical & many_valued
        self.nominal = is_nominal.nonzero()[:, 0]
        self.numeric = ((high > low) & ~is_nominal).nonzero()[:, 0]
        self.graded_among_numeric = many_valued[self.numeric].nonzero()[:, 0]
        self.graded = self.numeric[self.graded_among_numeric]
        self.erroneous = self.far_cells.errors.any(0).nonzero()[:, 0]
        # A two-valued category is a number only for the two codes seen.
        self.pair_codes = torch.stack([low, high]).masked_fill(~table.categorical | is_nominal, torch.nan)

        self.level_column, self.level_code = common_levels(x, self.nominal)
        gaps, rare = x.isnan().sum(0), (self._uncommon(x) & ~x.isnan()).sum(0)
        self.gappy = ((gaps > 0) & (gaps < len(x))).nonzero()[:, 0]
        self.with_rare_levels = (rare > 0).nonzero()[:, 0]
        self.blank = gaps == len(x)
        self.teaches_gaps = table.x.isnan().sum(0) >= FEWEST_EXAMPLES
        self.teaches_errors = gaps >= FEWEST_EXAMPLES
        self.teaches_new_levels = rare >= FEWEST_EXAMPLES

        self.robust, self.plain = Scaler.robust(x[:, self.numeric]), Scaler.standard(x[:, self.graded])
        self.with_errors = Scaler.standard(table.x[:, self.erroneous])
        light_tailed = self.robust(x[:, self.numeric]).nan_to_num().abs().amax(0) < LIGHT_TAIL
        self.robust_limit = torch.where(light_tailed, TREND_LIMIT, ROBUST_LIMIT).to(x)
        self.plain_limit = torch.where(light_tailed, TREND_LIMIT, PLAIN_LIMIT).to(x)[self.graded_among_numeric]
        self.ramps = Ramps(self._robust_z(x)[:, self.graded_among_numeric], dtype)
        self.donors = Donors(self.donor_features(x[:MOST_DONORS]))
        self.layout = self._layout()
        self.distinct = torch.full_like(low, 2).index_copy(0, self.graded, self.ramps.distinct.to(low))
        self.distinct = self.distinct.index_add(0, self.nominal, _repeated_values(x[:, self.nominal])).to(dtype)

        x, recorded = x[sample], table.x[sample]
        own = self._own_channels(x, recorded)
        count = len(self.numeric)
        self.centre = own.nanmean(0).nan_to_num()
        z = (own[:, :count] - self.centre[:count]).nan_to_num()
        self.gain = torch.ones_like(self.centre)
        # Which of two values is the higher is often a matter of naming, so the first row's always is.
        first_value = z.gather(0, (z != 0).byte().argmax(0, keepdim=True))[0]
        orientation = torch.where(many_valued[self.numeric] | (first_value >= 0), 1, -1)
        self.gain[:count] = orientation * z.square().mean(0).clamp(min=1e-6 if len(x) == len(table.x) else 0.01).rsqrt()
        z = z * self.gain[:count]
        self.correlation = z.T @ z / len(z)
        self.whitening = whitening(z, self.correlation, ridge=0.003 + 0.05 * count / len(z))
        self.context = self._rows(own, x, recorded, None, is_new=False)

    def _layout(self) -> Layout:
        columns = {
            **dict.fromkeys((Kind.STEERED, Kind.WHITENED, Kind.ROBUST), self.numeric),
            **dict.fromkeys((Kind.LINEAR, Kind.RANK), self.graded),
            Kind.STEP: self.graded[self.ramps.column],
            Kind.LEVEL: self.level_column,
            Kind.MISSING: self.gappy,
            Kind.FAR: self.erroneous,
            Kind.RARE_LEVEL: self.with_rare_levels,
            Kind.UNKNOWN: self.gappy,
        }
        kind = torch.cat([torch.full_like(columns[kind], kind) for kind in Kind])
        place = torch.zeros_like(kind, dtype=self.dtype).masked_scatter(kind == Kind.STEP, self.ramps.place)
        return Layout(kind, torch.cat([columns[kind] for kind in Kind]), place)

    def _robust_z(self, x: Tensor) -> Tensor:
        return soft_clip(self.robust(x[:, self.numeric]), self.robust_limit)

    def _uncommon(self, x: Tensor) -> Tensor:
        """[rows, columns]: the cells of categorical columns that have no channel of their own."""
        common = torch.zeros_like(x).index_add(1, self.level_column, (x[:, self.level_column] == self.level_code).to(x))
        return torch.zeros_like(x, dtype=torch.bool).index_fill(1, self.nominal, True) & (common == 0)

    @property
    def donor_columns(self) -> Tensor:
        return torch.cat([self.numeric, self.level_column])

    def donor_features(self, x: Tensor) -> Tensor:
        """The numbers and common categories by which rows resemble each other, one for each of `donor_columns`."""
        cells = x[:, self.level_column]
        return torch.cat([self._robust_z(x), (cells == self.level_code).to(x).masked_fill(cells.isnan(), torch.nan)], 1)

    def without_unseen(self, x: Tensor) -> Tensor:
        """New rows, with a gap for each category of which the context has no idea."""
        third_value = ((x - self.pair_codes[:, None]).abs() > 0).all(0)
        never_rare = torch.ones_like(self.teaches_gaps).index_fill(0, self.with_rare_levels, False)
        return x.masked_fill(third_value | (self._uncommon(x) & never_rare), torch.nan)

    def _with_expected_numbers(self, x: Tensor, recorded: Tensor) -> Tensor:
        """An error takes the mean of similar rows. A true gap does not, as it often means "does not apply"."""
        wanted = (x.isnan() & ~recorded.isnan())[:, self.donor_columns]
        wanted = wanted & torch.isin(self.donor_columns, self.graded)
        if not wanted.any():
            return x
        z = self.donors.expected(self.donor_features(x), wanted)[:, : len(self.numeric)]
        filled = torch.where(
            wanted[:, : len(self.numeric)], self.robust.shift + self.robust.scale * z, x[:, self.numeric]
        )
        return x.index_copy(1, self.numeric, filled)

    def _own_channels(self, x: Tensor, recorded: Tensor) -> Tensor:
        """The dense channels that read one column each; NaN where nothing is known."""
        filled = self._with_expected_numbers(x, recorded)
        z = self._robust_z(filled).to(self.dtype)
        linear = soft_clip(self.plain(filled[:, self.graded]), self.plain_limit)
        steps = self.ramps(z[:, self.graded_among_numeric])
        levels = x[:, self.level_column] == self.level_code
        error = x[:, self.erroneous] != recorded[:, self.erroneous]
        far = soft_clip(self.with_errors(recorded[:, self.erroneous]), PLAIN_LIMIT).nan_to_num() * error
        gaps = x[:, self.gappy].isnan()
        return torch.cat([z, linear.to(z), self.ramps.ranks(steps), steps, levels, gaps, far.to(z)], 1)

    def _rows(self, own: Tensor, x: Tensor, recorded: Tensor, steering: Tensor | None, is_new: bool) -> Rows:
        own = (own - self.centre).nan_to_num() * self.gain
        z = own[:, : len(self.numeric)]
        dense = torch.cat([z if steering is None else z @ steering.to(z), z @ self.whitening, own], 1)

        hashes = cell_hashes(recorded)
        key = self.table.keys(recorded, hashes, is_new)
        private = scramble(key[:, None] + hashes)
        # Where gaps are no habit of the column, one is most likely a category that the context never saw.
        rare = self._uncommon(x) & ~(x.isnan() & self.teaches_gaps)
        level_codes = (torch.where(x.isnan(), private + 1, cell_hashes(x)) * rare)[:, self.with_rare_levels]
        codes = torch.cat([level_codes, (private * x.isnan())[:, self.gappy]], 1)
        return Rows(dense, codes, key, hashes.sum(1), mixed=2 * len(self.numeric))

    def __call__(self, x: Tensor, recorded: Tensor, steering: Tensor) -> Rows:
        """`recorded` are the rows as given, and `x` the same with errors blanked and any gaps guessed."""
        return self._rows(self._own_channels(x, recorded), x, recorded, steering, is_new=True)

    def context_rows(self, index: Tensor, steering: Tensor) -> Rows:
        x, recorded = self.accepted[index], self.table.x[index]
        return self._rows(self._own_channels(x, recorded), x, recorded, steering, is_new=False)


def _repeated_values(x: Tensor) -> Tensor:
    """How many values occur more than once in each column."""
    ordered = x.sort(0).values
    repeats = ordered[1:] == ordered[:-1]
    return (repeats[:1].sum(0) + (repeats[1:] & ~repeats[:-1]).sum(0)).to(x)
