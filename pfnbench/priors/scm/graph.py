"""A sparse random DAG of vector-valued nodes, and the rows that flow through it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pfnbench.priors.draws import Draws, standardise
from pfnbench.priors.scm.mechanisms import apply_mechanism, noise
from pfnbench.priors.scm.roots import survey


@dataclass(frozen=True)
class Node:
    """`effect` is what the node's children receive; `reading` is what a table would record of it."""

    effect: Tensor
    reading: Tensor
    categorical: Tensor

    @classmethod
    def side_by_side(cls, nodes: list["Node"]) -> "Node":
        return cls(
            effect=torch.cat([node.effect for node in nodes], 1),
            reading=torch.cat([node.reading for node in nodes], 1),
            categorical=torch.cat([node.categorical for node in nodes]),
        )


def sample_parents(draws: Draws, nodes: int) -> list[list[int]]:
    """Each node's parents, in topological order: at most three, and none for a root."""
    return [
        [] if node == 0 or draws.chance(0.15) else draws.sample(range(node), draws.log_int(1, min(node, 3)))
        for node in range(nodes)
    ]


def sample_groups(draws: Draws, rows: int) -> Tensor:
    """Each row's group, such as its site or batch. Most tables have only one."""
    groups = draws.log_int(3, max(3, rows // 3)) if draws.chance(0.3) else 1
    return draws.weighted(draws.unit(groups) + 0.1, rows)


def set_apart(draws: Draws, values: Tensor, cause: Tensor) -> Tensor:
    """Give each of the one-hot cause's values its own centre and spread, and sometimes its own correlations."""
    (rows, width), causes = values.shape, cause.shape[1]
    if draws.chance(0.4):
        loadings = (cause @ draws.normal(causes, 3 * width)).reshape(rows, 3, width)
        values = values + draws.log_uniform(0.2, 1) * (draws.normal(rows, 3, 1) * loadings).sum(1)
    spread = draws.normal(causes, width) * draws.uniform(0, 0.4) + draws.normal(causes, 1) * draws.uniform(0, 0.4)
    shift = draws.normal(causes, width) * draws.unit(width).square() * draws.log_uniform(0.4, 3)
    return values * (cause @ spread.exp()) + cause @ shift


def discretise(draws: Draws, values: Tensor, share: float, nominal_share: float) -> Node:
    """Cut a share of the columns into ordered levels or unordered categories."""
    rows, width = values.shape
    effect, reading, categorical = values.clone(), values.clone(), torch.zeros(width, dtype=torch.bool)
    binary = draws.choice((0.2, 0.4, 0.9))
    for column in range(width):
        if not draws.chance(share):
            continue
        levels = 2 if draws.chance(binary) else draws.log_int(3, 10 if draws.chance(0.85) else max(10, rows // 5))
        cuts = values[draws.integers(rows, levels - 1), column].sort().values
        codes = torch.bucketize(values[:, column].contiguous(), cuts)
        reading[:, column] = effect[:, column] = codes
        if draws.chance(nominal_share):
            categorical[column] = True
            reading[:, column] = draws.permutation(levels)[codes]
            if draws.chance(0.6):
                effect[:, column] = draws.normal(levels)[codes]
    return Node(standardise(effect).clamp(-8, 8), reading, categorical)


def propagate(draws: Draws, group: Tensor, features: int, cause: Tensor | None) -> Node:
    """Every variable of a random graph, side by side. `cause`, a one-hot label, shifts the first root."""
    rows, nodes = len(group), 1 if draws.chance(0.35) else draws.randint(2, 6)
    width = features if nodes == 1 else max(2, int(features * draws.uniform(1, 2) / nodes) + 1)
    share, nominal_share = draws.choice((0, 0, 0, 0.2, 0.4, 0.7, 1)), draws.choice((0, 0.5, 0.8, 1))
    made: list[Node] = []
    for parents in sample_parents(draws, nodes):
        if parents:
            inputs = torch.cat([made[parent].effect for parent in parents], 1)
            values = apply_mechanism(draws, inputs, width)
            values = values + noise(draws, rows, width) * draws.log_uniform(0.02, 0.7) * (0.3 + draws.unit(width))
        else:
            values = survey(draws, group, width)
        if cause is not None and not made:
            values = set_apart(draws, values, cause)
        made.append(discretise(draws, standardise(values), share, nominal_share))
    return Node.side_by_side(made)
