"""Elo ratings as TabArena gives them (Erickson et al., 2025).

On every split, each pair of methods plays one match, and a tie is half a win. Each table weighs the same. The ratings
are those of a Bradley-Terry model, P(a beats b) = 1 / (1 + 10^((b - a) / 400)), fitted to all matches at once.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

POINTS_PER_LOGIT = 400 / np.log(10)
ANCHOR_RATING = 1000
RESAMPLES = 200
# Keeps the rating of an unbeaten method finite. TabArena's logistic regression has this penalty, in our units.
RIDGE = 1 / (2 * np.log(10) ** 2)


def _wins(splits: np.ndarray) -> np.ndarray:
    """[methods, methods]: the share of a table's [splits, methods] on which the first beats the second."""
    first, second = splits[:, :, None], splits[:, None, :]
    return ((first > second) + 0.5 * (first == second)).mean(0)


def _strengths(wins: np.ndarray) -> np.ndarray:
    """Newton's method on the penalised likelihood of each of [samples, methods, methods]."""
    matches, identity = wins + wins.swapaxes(1, 2), np.eye(wins.shape[1])
    strengths = np.zeros(wins.shape[:2])
    for _ in range(100):
        expected = expit(strengths[:, :, None] - strengths[:, None, :])
        gradient = (wins - matches * expected).sum(2) - RIDGE * strengths
        curvature = matches * expected * (1 - expected)
        hessian = identity * (curvature.sum(2, keepdims=True) + RIDGE) - curvature
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        strengths = strengths + step
        if np.abs(step).max() < 1e-6:
            break
    return strengths


def elo(scores: pd.DataFrame, anchor: str | None = None) -> pd.DataFrame:
    """Each method's `Elo`, and the `low` and `high` ends of a 95% interval that resamples the tables.

    Args:
        scores: Splits × methods, where higher is better. The first level of the index names the table.
        anchor: The method that is rated 1000. Without it, the mean rating is.
    """
    wins = np.stack([_wins(splits.to_numpy()) for _, splits in scores.groupby(level=0)])
    tables = len(wins)
    counts = np.random.default_rng(0).multinomial(tables, np.full(tables, 1 / tables), RESAMPLES)
    strengths = _strengths(np.tensordot(np.vstack([np.ones(tables), counts]), wins, 1))
    zero = strengths[:, scores.columns.get_loc(anchor)] if anchor in scores.columns else strengths.mean(1)
    ratings = ANCHOR_RATING + POINTS_PER_LOGIT * (strengths - zero[:, None])
    low, high = np.quantile(ratings[1:], [0.025, 0.975], axis=0) if tables > 1 else (np.nan, np.nan)
    return pd.DataFrame({"Elo": ratings[0], "low": low, "high": high}, scores.columns)
