"""Our errors beside the 72 that TabArena (Erickson et al., 2025) published for its first split.

tabarena_scores.csv is the "lite" subset of github.com/autogluon/tabarena, at commit 29bdbf9c. The error is 1 - AUC for
two classes, log loss for more, and RMSE for regression. A blank means that the method did not run on that table.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pfnbench.report import figures
from pfnbench.report.document import Items, Picture, Table
from pfnbench.report.elo import elo
from pfnbench.report.failures import filled
from pfnbench.report.sections import count
from pfnbench.report.statistics import View, by_seed, over_seeds, pooled, without_rounding
from pfnbench.report.uncertainty import bootstrap_interval
from pfnbench.scoring import BUILT_IN

# TabArena's abbreviations, spelt out.
FAMILIES = {
    **{"CAT": "CatBoost", "GBM": "LightGBM", "XGB": "XGBoost", "RF": "Random forest", "XT": "Extra trees"},
    **{"LR": "Linear", "PB": "PerpetualBooster", "FASTAI": "fastai MLP", "NN_TORCH": "Torch MLP"},
    **{"REALMLP_GPU": "RealMLP", "TABM_GPU": "TabM", "MNCA_GPU": "ModernNCA", "XRFM_GPU": "xRFM"},
    **{"TABPFNV2_GPU": "TabPFN v2", "REALTABPFN-V2.5": "TabPFN-2.5", "TABPFN-V2.6": "TabPFN-2.6"},
    **{"TA-TABPFN-3": "TabPFN-3", "TABICL_GPU": "TabICL", "TABICLV2": "TabICLv2", "TABDPT_GPU": "TabDPT"},
    **{"BETA_GPU": "BETA", "MITRA_GPU": "Mitra", "TABFLEX_GPU": "TabFlex", "TABSTAR": "TabSTAR"},
    **{"TA-ILTM": "iLTM", "TA-LIMIX": "LimiX", "TA-ORION-MSP": "Orion-MSP"},
}
# TabArena rates it 1000, and lets its error stand in wherever a method did not run.
ELO_ANCHOR = "Random forest (default)"
SHARE = "share beaten"


def published_errors() -> tuple[pd.DataFrame, pd.Series]:
    """Tables × methods, and each table's metric."""
    errors = pd.read_csv(Path(__file__).with_name("tabarena_scores.csv"), index_col="dataset")
    metrics = errors.pop("metric")
    parts = (name.partition(" (") for name in errors)
    return errors.set_axis([FAMILIES.get(family, family) + "".join(rest) for family, *rest in parts], axis=1), metrics


def is_tabarena(cells: pd.DataFrame) -> pd.Series:
    return cells["published_folds"] == "tabarena"


def our_errors(cells: pd.DataFrame, metrics: pd.Series) -> pd.DataFrame:
    """Tables × entries, on the published split of the tables that all our entries ran."""
    on_split = is_tabarena(cells) & (cells["fold"] == 0) & (cells["perturbation"] == "none")
    cells = cells[on_split & ~cells["unsupported"] & cells["dataset"].isin(metrics.index)]
    cells = cells[cells.groupby("dataset")["run"].transform("nunique") == cells["run"].nunique()]
    errors = pd.Series(np.nan, cells.index)
    for name, own in cells.groupby(cells["dataset"].map(metrics)):
        values = filled(own, BUILT_IN[name])
        # With no rival and no floor to go by, a failure loses to everything.
        errors[own.index] = (1 - values if name == "roc_auc" else values).fillna(np.inf)
    return over_seeds(by_seed(cells, errors)) if len(cells) else pd.DataFrame()


def shares_beaten(errors: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """For each of tables × methods, the share of that table's published errors that are higher."""
    higher = pd.DataFrame({method: published.gt(errors[method], axis=0).sum(axis=1) for method in errors})
    return higher.div(published.count(axis=1), axis=0).where(errors.notna())


def _standings(errors: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    shares = shares_beaten(errors, published)
    ends = pd.DataFrame(map(bootstrap_interval, shares.T.to_numpy()), shares.columns, ["95% low", "95% high"])
    ratings = elo(-errors.apply(lambda own: own.fillna(errors[ELO_ANCHOR])), ELO_ANCHOR)
    table = pd.DataFrame({SHARE: shares.mean(), f"{SHARE} ±": (ends["95% high"] - ends["95% low"]) / 2}).join(ends)
    table["Elo"], table["Elo ±"], table["tables"] = (
        ratings["Elo"],
        (ratings["high"] - ratings["low"]) / 2,
        shares.count(),
    )
    table["source"] = np.where(table.index.isin(published.columns), "published", "ours")
    return table.sort_values(SHARE, ascending=False, kind="stable").rename_axis("method")


def _wins(ours: pd.Series, published: pd.DataFrame) -> pd.DataFrame:
    outcomes = {"wins": published.gt, "ties": published.eq, "losses": published.lt}
    return pd.DataFrame({name: compare(ours, axis=0).sum() for name, compare in outcomes.items()})


def standings_figure(standings: pd.DataFrame) -> Figure:
    """A column for each family of methods, best first, with a mark for each of its variants.

    Args:
        standings: The report's table `tabarena`, indexed by method.
    """
    ours = standings["source"] == "ours"
    parts = standings.index.to_series().str.partition(" (")
    families, variants = parts[0].mask(ours, standings.index), parts[2].str.removesuffix(")")
    places = families.map({family: place for place, family in enumerate(families.unique())})
    figure, (panel,) = figures.canvas(max(7, 0.34 * families.nunique()), 4.4)
    spans = standings[SHARE].groupby(places).agg(["min", "max"])
    panel.vlines(spans.index, spans["min"], spans["max"], "#BBBBBB", linewidth=1)
    blue, orange = figures.COLOURS[:2]
    marks: dict = {
        "default": (variants == "default", {"marker": "o", "color": blue}),
        "tuned": (variants == "tuned", {"marker": "s", "color": blue, "markerfacecolor": "white"}),
        "tuned and ensembled": (~variants.isin(["default", "tuned"]), {"marker": "^", "color": blue}),
    }
    for label, (chosen, style) in marks.items():
        panel.plot(places[chosen & ~ours], standings[SHARE][chosen & ~ours], linestyle="", label=label, **style)
    own = standings[ours]
    panel.axhline(own[SHARE].iloc[0], color=orange, linewidth=0.8, linestyle="--", zorder=1)
    panel.vlines(places[ours], own["95% low"], own["95% high"], orange, linewidth=2, alpha=0.5)
    panel.plot(places[ours], own[SHARE], "D", color=orange, markersize=8, label="ours, with a 95% interval")
    tables = standings["tables"].groupby(families, sort=False).min()
    names = [figures.literal(name) + ("" if ran == tables.max() else f" ({ran})") for name, ran in tables.items()]
    panel.set_xticks(range(len(names)), names, rotation=50, ha="right", rotation_mode="anchor", fontsize=9)
    for place in places[ours]:
        panel.get_xticklabels()[place].set(color=orange, fontweight="bold")
    panel.set(ylabel="share of published results beaten", ylim=(0, 1), xlim=(-0.7, len(names) - 0.3))
    panel.set_title(f"TabArena, {count(tables.max(), 'table')} (in brackets where a method ran on fewer)", fontsize=11)
    panel.legend(frameon=False, fontsize=9, loc="upper right", ncols=2)
    return figure


def beside_tabarena(cells: pd.DataFrame, view: View, prefix: str = "") -> Items:
    """The finding, then the tables and the figure. Nothing, if no cell is TabArena's."""
    if not is_tabarena(cells).any():
        return []
    published, metrics = published_errors()
    if (ours := our_errors(pooled(cells, view), metrics)).empty:
        return ["No table has the published split of TabArena, its first fold, finished by every method."]
    ours = ours.rename(columns=lambda entry: f"{entry} (ours)" if entry in published else entry)
    errors = without_rounding(ours.join(published.loc[ours.index].dropna(axis=1, how="all")))
    published = errors.drop(columns=ours.columns)
    table = _standings(errors, published)
    entries, rivals = (table.index[table["source"] == source] for source in ("ours", "published"))
    best, name, tables = entries[0], f"{prefix}tabarena", count(len(errors), "table")
    wins = pd.concat({entry: _wins(errors[entry], published[rivals]) for entry in entries}, names=["ours", "against"])
    ahead = (table.loc[rivals, SHARE] > table.loc[best, SHARE]).sum()
    finding = (
        f"TabArena ({tables}, the published split): {best} beats {table.loc[best, SHARE]:.1%} of the published "
        f"results on the average table. By that measure {ahead} of the {len(rivals)} published methods are ahead of it."
    )
    caption = (
        f"TabArena's first split of {tables}. The share beaten is, on each table, the share of the published errors "
        "that are higher, and then the mean over the tables that the method ran on; ± is half the width of a 95% "
        "interval. Published methods are bagged over inner folds (Erickson et al., 2025)."
    )
    details = f"{caption} Elo is 1000 for the default random forest. Wins, ties and losses are those of {best}."
    main = table.join(wins.loc[best].astype("Int64"))
    by_table = errors[entries].rename_axis(index="table", columns=None)
    by_table.insert(0, "error", metrics.map(lambda metric: "1 − " * (metric == "roc_auc") + BUILT_IN[metric].label))
    by_table = by_table.assign(
        **{"best published": published.min(axis=1), "median published": published.median(axis=1)}
    )
    formats = dict.fromkeys(by_table, "#.4g")
    by_table[f"{SHARE} by {best}"], by_table["best method"] = (
        shares_beaten(errors[[best]], published)[best],
        published.idxmin(axis=1),
    )
    return [
        finding,
        Picture(name, caption, standings_figure(table)),
        Table(name, details, main, True, {SHARE: "high", "Elo": "high"}, csv_only=["95% low", "95% high"]),
        *([Table(f"{name}_wins", "Tables won against each published method.", wins)] if len(entries) > 1 else []),
        Table(
            f"{name}_by_table",
            "The error on each table. The CSV file also has every published method's.",
            by_table.join(published[rivals]),
            formats=formats,
            csv_only=list(rivals),
        ),
    ]
