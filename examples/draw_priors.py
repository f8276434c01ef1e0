"""Draws docs/figures/priors.png."""

from dataclasses import replace
from pathlib import Path

from pfnbench.priors import generator_for
from pfnbench.report.figures import COLOURS, canvas
from pfnbench.settings.config import configure
from pfnbench.settings.parts import build
from pfnbench.training.settings import TrainSettings

FUNCTIONS = ("gp", "gp_hyper", "gp_smooth", "compositional", "bnn", "jumps", "mixture")


def prior_named(name):
    return build(configure(TrainSettings, {"prior": name}).prior)


figure, panels = canvas(12, 7.5, 3, 4)
for name, panel in zip(FUNCTIONS, panels, strict=False):
    prior = prior_named(name)
    prior = prior if name == "mixture" else replace(prior, features=1, rows=200)
    for draw, colour in enumerate(COLOURS[:4]):
        context = prior.sample(generator_for(name, draw)).context
        panel.scatter(context.x[0, :, 0], context.y[0, :, 0], 4, colour)
    panel.set_title(name)
for draw, panel in enumerate(panels[len(FUNCTIONS) :]):
    shown = {"rows": (500, 500), "features": (2, 2), "tiny": 0, "outliers": 0, "irrelevant": 0}
    context = (
        replace(prior_named("scm"), classification=draw % 2, **shown).sample(generator_for("scm", draw + 2)).context
    )
    panel.scatter(*context.x[0].T, 6, context.y[0, :, 0], cmap="Dark2" if context.classes else "viridis")
    panel.set_title(f"scm: {f'{context.classes} classes' if context.classes else 'regression'}, colour is y")
target = Path(__file__).parents[1] / "docs" / "figures" / "priors.png"
target.parent.mkdir(exist_ok=True)
figure.savefig(target, dpi=80)
