"""Deeper graphs, in which the label may lie anywhere and each node may be partly hidden."""

from collections.abc import Callable

import torch
from torch import Tensor

from pfnbench.priors.draws import Draws, standardise
from pfnbench.priors.scm.graph import Node, discretise
from pfnbench.priors.scm.mechanisms import apply_mechanism, noise
from pfnbench.priors.scm.roots import any_root


def join(draws: Draws, parents: list[Tensor], width: int) -> Tensor:
    """One mechanism of all the parents, or one of each of two, which then add, multiply or compete."""
    if len(parents) == 1 or draws.chance(0.6):
        return apply_mechanism(draws, torch.cat(parents, 1), width)
    first, second = (apply_mechanism(draws, parent, width) for parent in parents[:2])
    way = draws.choice(("add", "multiply", "compete"))
    if way == "add":
        return first + draws.log_uniform(0.3, 3) * second
    return (
        (first + draws.normal(width)) * (second + draws.normal(width)) if way == "multiply" else first.maximum(second)
    )


def deep_graph(
    draws: Draws, group: Tensor, features: int, score_width: int, label: Callable[[Tensor], Tensor]
) -> tuple[Node, Tensor, Tensor]:
    """The recorded variables, a hidden score [rows, score_width], and the target that `label` reads from it."""
    rows, nodes = len(group), draws.log_int(2, 9)
    label_node = nodes - 1 if draws.chance(0.5) else draws.randrange(nodes)
    popularity = (draws.normal(nodes) * draws.uniform(0, 2)).exp()
    recorded_counts = draws.weighted(popularity, features).bincount(minlength=nodes).tolist()
    discrete_share, nominal_share = draws.choice((0, 0, 0.2, 0.4, 0.7, 1)), draws.choice((0, 0.5, 0.8, 1))
    noise_level, partly_hidden = draws.log_uniform(0.005, 0.7), draws.chance(0.6)

    effects: list[Tensor] = []
    recorded = []
    for node, count in enumerate(recorded_counts):
        hidden = draws.log_int(1, 8) if partly_hidden or not count else 0
        width = count + hidden + score_width * (node == label_node)
        if node == 0 or (node < nodes - 1 and draws.chance(0.15)):
            values = any_root(draws, group, width)
        else:
            values = standardise(join(draws, draws.sample(effects, draws.log_int(1, min(node, 4))), width))
            values = standardise(values + noise(draws, rows, width) * noise_level * (0.2 + 1.5 * draws.unit(width)))
        values = values.clamp(-8, 8)
        if node == label_node:
            score = values[:, -score_width:]
            y = label(score)
            if not y.is_floating_point() and draws.chance(0.6):
                # The class itself, not its score, causes what follows, as a species causes its measurements.
                values = torch.cat([values[:, :-score_width], draws.normal(int(y.max()) + 1, 4)[y]], 1)
        if count:
            recorded.append(discretise(draws, values[:, :count], discrete_share, nominal_share))
            values = torch.cat([recorded[-1].effect, values[:, count:]], 1)
        effects.append(values)
    return Node.side_by_side(recorded), score, y


def has_signal(effect: Tensor, score: Tensor) -> bool:
    """Whether some column, or its size, is clearly correlated with the score."""
    views = standardise(torch.cat([effect, effect.abs()], 1))
    return bool((views.T @ standardise(score)).abs().max() / len(score) > 0.1 + 2.5 / len(score) ** 0.5)
