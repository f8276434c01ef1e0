"""The study's parts. Each declares its runs, and returns the function that makes its sections once those have run."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from pfnbench.report.document import Section, Table
from pfnbench.report.uncertainty import half_width
from pfnbench.scoring import METRICS
from pfnbench.studies import powerflow
from pfnbench.studies.dva import pictures
from pfnbench.studies.dva.claims import DVA, bias_cut, claims_by_reading, claims_table, localisation
from pfnbench.studies.dva.runs import Scored, Variant, score_context_sizes, train_and_score
from pfnbench.studies.study import Scores, Study, labelled

Sections = Callable[[], list[Section]]
RULES = ("va", "dva", "residual_dva")
COLUMNS = {
    **{name: METRICS[name].label for name in ("nll", "kl", "mse", "coverage")},
    "weights": "weights",
    "optimizer.lr": "rate",
    "train_cpu_s": "train CPU s",
    "seconds": "fit + predict s",
}


def scores_table(study: Study, scored: Scored) -> pd.DataFrame:
    by_seed = (
        scored.cells.groupby(["dimensions", "variant", "seed"])[list(COLUMNS)].mean().groupby(["dimensions", "variant"])
    )
    table = by_seed.mean().rename(columns=COLUMNS)
    table.insert(2, "KL ±", by_seed["kl"].agg(half_width))
    table.insert(
        4, "MSE / exact GP's", table["MSE"].div(table["MSE"].xs("exact_gp", level="variant"), level="dimensions")
    )
    table.insert(
        1,
        "slides' NLL",
        [study.settings.slides_nll.get(f"d{width}", {}).get(label, np.nan) for width, label in table.index],
    )
    return table.dropna(axis=1, how="all").sort_values(["dimensions", "KL"])


def _section(study: Study, name: str, title: str, scored: Scored) -> Section:
    caption = (
        "Means over fresh functions; ± is a 95% interval over seeds. The slides' prior is unknown, and differs at 5D."
    )
    return Section(
        title, [Table(name, caption, scores_table(study, scored), True), pictures.validation_curves(scored, name)]
    )


def residual(study: Study) -> Sections:
    variants = [Variant(width, "transformer", "residual_dva", "rbf") for width in study.settings.residual]
    scored = train_and_score(study, "residual", variants, study.settings.seeds)
    return lambda: [_section(study, "residual", "Residual DVA with the rbf similarity", scored)]


def priors(study: Study) -> Sections:
    settings = study.settings
    chosen = {**settings.network, **settings.across_priors}
    runs = study.train({name: {"prior": name, **chosen} for name in settings.prior_names}, "priors/{}".format)
    suite = {"suite": "prior", "suite.datasets": settings.datasets}
    scores = {
        name: study.evaluate(f"prior_{name}", [*labelled(runs), "mean"], suite, {"prior@suite.prior": name})
        for name in runs
    }
    return partial(_priors_sections, scores)


def _priors_sections(scores: dict[str, Scores]) -> list[Section]:
    losses = {f"on {name}": own.cells.groupby("entry")["nll"].mean() for name, own in scores.items()}
    table = pd.DataFrame(losses).rename_axis("trained on")
    return [
        Section(
            "The prior is the inductive bias",
            [Table("priors", "NLL of a model from each prior, on each prior.", table, True)],
        )
    ]


def _deciding_runs(study: Study) -> Scored:
    """The transformers on which the claims about bias and attention rest, with more seeds and time than the grid."""
    listed = [Variant(width, "transformer", rule) for width in study.settings.deciding for rule in RULES]
    return train_and_score(study, "convergence", listed, study.settings.deciding_seeds)


def settling_table(scored: Scored) -> pd.DataFrame:
    curves = pictures.validation_points(scored).groupby(["dimensions", "attention", "seed"])
    by_seed = curves[["step", "kl"]].apply(
        lambda curve: pd.Series(
            np.interp(np.array([0.5, 0.75, 0.9, 1]) * curve["step"].max(), curve["step"], curve["kl"]),
            ["KL at 50%", "at 75%", "at 90%", "at the end"],
        )
    )
    by_seed["fall in the last tenth"] = 1 - by_seed["at the end"] / by_seed["at 90%"]
    return by_seed.groupby(["dimensions", "attention"]).mean()


def _deciding_section(study: Study, scored: Scored) -> Section:
    section = _section(study, "convergence", "The deciding comparison, run until it settles", scored)
    caption = "Validation KL by share of the steps: the mean over seeds."
    return Section(section.title, [*section.items, Table("settling", caption, settling_table(scored), True)])


def convergence(study: Study) -> Sections:
    """The deciding runs of `variants`, without its grid."""
    return partial(_convergence_sections, study, _deciding_runs(study))


def _convergence_sections(study: Study, scored: Scored) -> list[Section]:
    settings, pairs = study.settings, pictures.attention_by_distance(study, scored)
    rows = {0: bias_cut(scored.cells, settings.deciding), 2: localisation(pairs)}
    claims = pd.DataFrame([dict(settings.claims[index]) | row for index, row in rows.items()])
    table = Table("convergence_claims", "The two claims that these runs decide. Intervals are 95%.", claims, True)
    return [Section("Two of the claims", [table]), _deciding_section(study, scored)]


def feedback(study: Study) -> Sections:
    """The comparison at 5D, 10D and 100D for each reading of DVA. They differ from the second layer on."""
    settings, rules = study.settings, ["va", *study.settings.readings]
    listed = [Variant(width, "transformer", rule) for width in settings.deciding for rule in rules]
    deciding = train_and_score(study, "feedback", listed, settings.deciding_seeds)
    listed = [Variant(settings.wide[-1], "transformer", rule) for rule in rules]
    return partial(_feedback_sections, study, deciding, train_and_score(study, "feedback_wide", listed, settings.seeds))


def _feedback_sections(study: Study, deciding: Scored, wide: Scored) -> list[Section]:
    claims = claims_by_reading(study.settings, deciding.cells, wide.cells)
    table = Table("feedback_claims", "The claims under each reading of the slides. Intervals are 95%.", claims, True)
    section = _section(study, "feedback", "DVA whose later queries see earlier reads", deciding + wide)
    return [Section(section.title, [table, *section.items])]


def variants(study: Study) -> Sections:
    settings = study.settings
    listed = [Variant(*parts) for parts in itertools.product(settings.dimensions, settings.backbones, RULES)]
    listed += [Variant(width, "transformer", rule, "linear") for width in settings.linear for rule in RULES]
    grid = train_and_score(study, "grid", listed, settings.seeds)
    listed = [Variant(width, "transformer", rule) for width in settings.wide for rule in RULES]
    grid += train_and_score(study, "wide", listed, settings.seeds)
    deciding = _deciding_runs(study)
    wanted = {f"{DVA}/{seed}": {**settings.powerflow_model, "seed": seed} for seed in settings.deciding_seeds}
    runs = study.train(wanted, lambda label: label.replace(DVA, "powerflow"))
    power = powerflow.score(
        study, "powerflow", runs, ["per_bus", "least_squares", "mean"], settings.powerflow_scenarios
    )
    return partial(_variants_sections, study, grid, deciding, power, score_context_sizes(study, deciding))


def _variants_sections(
    study: Study, grid: Scored, deciding: Scored, power_scores: Scores, by_size: dict[tuple[int, int], Scored]
) -> list[Section]:
    pairs, power = pictures.attention_by_distance(study, deciding), powerflow.cells_of(power_scores)
    claims = claims_table(study.settings, grid.cells, deciding.cells, pairs, power, powerflow.PER_BUS)
    caption = "Intervals are 95%. The thresholds are our reading of the slides, and the backbones' wiring is ours."
    views = [
        pictures.attention_figure(pairs),
        pictures.posterior_bands(study, grid),
        pictures.context_sizes(by_size),
    ]
    return [
        Section(
            "The seven claims",
            [
                Table("claims", caption, claims, True),
                Table("powerflow", "Power flow, errors in p.u.", powerflow.error_table(power)),
            ],
        ),
        _deciding_section(study, deciding),
        _section(study, "grid", "Every variant", grid),
        Section("What the models do", views),
    ]


def plan(study: Study) -> list[Sections]:
    parts = {part.__name__: part for part in (variants, convergence, feedback, residual, priors)}
    chosen = study.parts(*parts)
    included = ["convergence"] if "variants" in chosen else []
    return [parts[name](study) for name in chosen if name not in included]


def sections(study: Study, planned: list[Sections]) -> list[Section]:
    return [section for part in planned for section in part()]
