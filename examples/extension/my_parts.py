"""A prior, a backbone, a rule, a baseline and a perturbation, all outside pfnbench. See docs/extending.md."""

from dataclasses import dataclass, replace

import torch
from sklearn.neighbors import KNeighborsRegressor
from torch import nn

from pfnbench.baselines import Method, in_pipeline, on_dense_numbers
from pfnbench.models import ATTENTION_RULES, BACKBONES, AttentionRule, Backbone, Readout
from pfnbench.priors import Draws, FunctionPrior
from pfnbench.tasks.perturbations import PERTURBATIONS


@dataclass(frozen=True)
class WavePrior(FunctionPrior):
    frequency: float = 4.0

    def sample(self, generator):
        draws = Draws(generator)
        x, rows = self.inputs(draws)
        direction = draws.normal(self.tables, x.shape[-1], self.outputs).double()
        phase = 2 * torch.pi * draws.unit(self.tables, 1, self.outputs)
        return self.observe(draws, x, 2**0.5 * torch.sin(self.frequency * x @ direction + phase), rows)


@BACKBONES.register("gated")
class Gated(Backbone):
    def __init__(self, width, layers, gain: float = 1.0):
        super().__init__()
        self.gain = gain
        self.gates = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(layers))

    def forward(self, layer, stream, read, memory):
        stream = stream + read
        return stream + self.gain * nn.functional.glu(self.gates[layer](stream)), None


@ATTENTION_RULES.register("smoother")
class Smoother(AttentionRule):
    """A single read: the mean of y, weighted by the similarity of the x embeddings."""

    def __init__(self, network, sharpness: float = 1.0):
        super().__init__(network)
        self.sharpness = sharpness

    def _embed(self, x):
        embedding = self.embed_x(x)
        return self.backbone(0, embedding, embedding, None)[0]

    def encode(self, x, y, classes):
        return self._embed(x)[:, None], y[:, None]

    def read(self, state, x):
        stream = self._embed(x)
        estimate = self.similarity.attend(self.sharpness * stream[:, None], *state)[:, 0]
        return Readout(stream[:, :, None].expand(-1, -1, estimate.shape[-1], -1), location=estimate)


class Neighbours(Method):
    def build(self, task, seed, threads):
        return on_dense_numbers(task, KNeighborsRegressor(n_jobs=threads))

    def space(self, kind):
        return in_pipeline(kind, {"n_neighbors": [1, 3, 10, 20], "weights": ["uniform", "distance"]})

    def unsupported(self, task):
        return "regression only" if task.classes else None


@PERTURBATIONS.register("drift", level_name="shift in standard deviations", where=["test", "train"])
def drift(task, shift, rng, columns: int = 1):
    """A few numeric columns move, by default in the test rows alone."""
    numbers = task.x.select_dtypes("number")
    moved = numbers.sample(min(columns, numbers.shape[1]), axis=1, random_state=rng)
    return replace(task, x=task.x.assign(**(moved + shift * moved.std())))
