"""The study's figures, and the attention weights behind one of them."""

from dataclasses import replace

import pandas as pd
import torch

from pfnbench.models import RowPFN, load_model
from pfnbench.priors import generator_for
from pfnbench.priors.gp import GPPrior
from pfnbench.report import figures
from pfnbench.report.document import Picture
from pfnbench.studies.dva.runs import Scored, prior_settings
from pfnbench.studies.study import Study

NORMAL_90 = 1.6449


def validation_points(scored: Scored) -> pd.DataFrame:
    curves = [
        pd.read_csv(run / "curve.csv").assign(**vars(variant), seed=seed).rename_axis("point").reset_index()
        for (variant, seed), run in scored.runs.items()
    ]
    return pd.concat(curves, ignore_index=True)


def validation_curves(scored: Scored, name: str) -> Picture:
    points = validation_points(scored)
    points["rule"] = (points["attention"] + " " + points["similarity"]).str.removesuffix(" softmax")
    panels = {
        f"{dimensions}D, {backbone}": {
            rule: line.groupby("point")[["cpu_seconds", "kl"]].mean().set_index("cpu_seconds")["kl"]
            for rule, line in panel.groupby("rule")
        }
        for (dimensions, backbone), panel in points.groupby(["dimensions", "backbone"])
    }
    figure = figures.curves(panels, "CPU seconds", "KL to the exact GP", marked=False, yscale="log")
    return Picture(f"{name}_curves", "Validation curves: the mean over seeds.", figure)


@torch.no_grad()
def attention_by_distance(study: Study, scored: Scored) -> pd.DataFrame:
    """First-layer weights of VA and DVA on the widest prior, as multiples of the uniform weight."""
    dimensions = max(variant.dimensions for variant, _ in scored.runs)
    batch = replace(GPPrior(**prior_settings(study, dimensions)), tables=1).sample(generator_for("attention"))
    distance, frames = torch.cdist(batch.x_query, batch.context.x).flatten(), []
    for (variant, seed), run in scored.runs.items():
        if variant.dimensions == dimensions and variant.attention in ("va", "dva"):
            model = load_model(run)
            assert isinstance(model, RowPFN)
            encoded = model.encode(batch.context)
            weights = model.rule.first_layer_weights(encoded.state, model.inputs(encoded.scaling, batch.x_query)).mean(
                1
            )
            pairs = {"distance": distance, "weight": weights.flatten() * weights.shape[-1]}
            frames.append(pd.DataFrame(pairs).assign(attention=variant.attention, seed=seed, dimensions=dimensions))
    return pd.concat(frames, ignore_index=True)


def attention_figure(pairs: pd.DataFrame) -> Picture:
    binned = pairs.groupby(["attention", pd.qcut(pairs["distance"], 30)], observed=True)[["distance", "weight"]].mean()
    lines = {name: line.set_index("distance")["weight"] for name, line in binned.groupby("attention")}
    figure = figures.curves(
        {f"{pairs['dimensions'].iloc[0]}D": lines}, "distance from the query", "weight / uniform weight", yscale="log"
    )
    return Picture("attention", "First-layer attention against distance: the mean over heads and seeds.", figure)


@torch.no_grad()
def posterior_bands(study: Study, scored: Scored) -> Picture:
    batch = replace(GPPrior(**prior_settings(study, 1)), tables=1, queries=300).sample(generator_for("bands"))
    assert batch.exact_mean is not None and batch.exact_std is not None
    shown = {
        key[0].label: run
        for key, run in scored.runs.items()
        if (key[0].dimensions, key[0].backbone, key[0].similarity, key[1]) == (1, "transformer", "softmax", 0)
    }
    order = batch.x_query.flatten().argsort()
    x, mean, std = (part.flatten()[order] for part in (batch.x_query, batch.exact_mean, batch.exact_std))
    figure, panels = figures.canvas(2 + 3 * len(shown), 3.2, 1, len(shown), sharey=True)
    for panel, (label, run) in zip(panels, shown.items(), strict=True):
        density = load_model(run)(batch.context, batch.x_query)
        panel.fill_between(x, mean - NORMAL_90 * std, mean + NORMAL_90 * std, color="#cccccc", label="exact GP")
        panel.scatter(batch.context.x.flatten(), batch.context.y.flatten(), 5, "black", label="context")
        for level in (0.05, 0.5, 0.95):
            panel.plot(
                x,
                density.quantile(level).flatten()[order],
                "-" if level == 0.5 else "--",
                color=figures.COLOURS[0],
                label="PFN",
            )
        panel.set(title=label, xlabel="x")
    figures.legend(figure)
    return Picture("bands", "Medians and 90% bands over the exact GP's 90% band.", figure)


def context_sizes(by_size: dict[tuple[int, int], Scored]) -> Picture:
    errors: dict[int, dict[int, pd.Series]] = {}
    for (dimensions, rows), scored in by_size.items():
        errors.setdefault(dimensions, {})[rows] = scored.cells.groupby("variant")["mse"].mean()
    panels = {f"{dimensions}D": dict(pd.DataFrame(own).iterrows()) for dimensions, own in errors.items()}
    figure = figures.curves(panels, "context rows", "MSE", yscale="log")
    return Picture("context_size", "Error against context size. The models were trained at the largest size.", figure)
