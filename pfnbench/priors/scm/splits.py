"""How the queries can differ from the context, and how rows come to be copied."""

import torch
from torch import Tensor

from pfnbench.priors.draws import Draws, standardise


def copied_order(draws: Draws, rows: int, total: int) -> Tensor:
    """Which row of the population each recorded row is: the context's twice each, or all drawn with replacement."""
    if draws.chance(0.4):
        return torch.cat([torch.arange(rows) // draws.choice((2, 2, 3)), torch.arange(rows, total)])
    return draws.integers(int(total * draws.log_uniform(0.5, 3)) + 2, total).unique(return_inverse=True)[1]


def shifted_order(draws: Draws, x: Tensor) -> Tensor:
    """The queries lie towards one end of the first column."""
    along = standardise(x[:, :1].nan_to_num())[:, 0] * draws.choice((-1, 1))
    return (along + draws.normal(len(x)) * draws.log_uniform(0.05, 1)).argsort()


def disguise_copies(draws: Draws, x: Tensor, categorical: Tensor) -> Tensor:
    """An id in the first column, or a slight jitter of every number, tells copies of a row apart."""
    if x.shape[1] > 1 and draws.chance(0.5):
        return torch.cat([draws.permutation(len(x))[:, None].to(x), x[:, 1:]], 1)
    spread = (x - x.nanmedian(0).values).abs().nanmedian(0).values.nan_to_num()
    return x + draws.normal(*x.shape) * spread * draws.log_uniform(1e-3, 0.1) * ~categorical


def blank_queries(draws: Draws, x: Tensor, rows: int) -> Tensor:
    """Gaps in columns that the context may have in full."""
    rate = draws.log_uniform(0.05, 1) * (draws.unit(x.shape[1]) < draws.uniform(0.1, 0.5))
    return torch.cat([x[:rows], x[rows:].masked_fill(draws.unit(*x[rows:].shape) < rate, torch.nan)])


def add_trend(draws: Draws, x: Tensor, y: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """The first column becomes a time, along which y drifts, and the queries come after the context."""
    time = draws.unit(len(x))
    time[rows:] = 1 + time[rows:] * draws.log_uniform(0.2, 12)
    drift = time if draws.chance(0.7) else time.pow(draws.uniform(0.5, 1.5))
    y = y / (y[:rows].std() + 1e-6) + drift * draws.log_uniform(0.5, 30) * draws.choice((-1, 1))
    return torch.cat([time[:, None], x[:, 1:]], 1), y
