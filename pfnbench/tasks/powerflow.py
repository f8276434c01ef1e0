"""Power flow as regression: a network's loads and generation in; its voltages, angles or line loadings out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from pfnbench.priors.base import derive_seed
from pfnbench.tasks.folds import refuse_splits
from pfnbench.tasks.network import KINDS, Network, Readings, load_network
from pfnbench.tasks.task import Suite, Task

DEFAULT_NETWORK = "case33bw"
HEAVY_LEVELS = (0.5, 2.8)
HEAVY_SPREAD = 0.2
# A load range is refused once this many draws for each scenario, and a few more, have not been enough.
MOST_DRAWS, SPARE_DRAWS = 5, 50


@dataclass(frozen=True, eq=False, kw_only=True)
class PowerFlowTask(Task):
    """A task that knows the network behind it, so that the exact solver can be scored as a method.

    Attributes:
        output: The kind of output: vm, va or loading.
        columns: The place of each column of y among the network's outputs of that kind.
        diverged: How many scenarios did not converge, and were replaced by new draws.
    """

    network: Network
    load_range: float | str
    noise: float
    output: str
    columns: np.ndarray
    diverged: int


def sample_powers(network: Network, load_range: float | str, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each input within ±`load_range` percent. `heavy` scales them all by one wide common level as well."""
    spread, level = HEAVY_SPREAD, rng.uniform(*HEAVY_LEVELS, (count, 1))
    if load_range != "heavy":
        spread, level = float(load_range) / 100, np.ones_like(level)
    return network.base.to_numpy() * level * rng.uniform(1 - spread, 1 + spread, (count, len(network.base)))


@lru_cache(maxsize=4)
def _solved(network: Network, load_range: float | str, count: int, seed: int) -> tuple[np.ndarray, Readings, int]:
    """The powers and readings of `count` scenarios that converge, and the number of those that did not."""
    rng, powers, readings, kept, drawn = np.random.default_rng(seed), [], [], 0, 0
    while kept < count:
        if drawn >= MOST_DRAWS * count + SPARE_DRAWS:
            raise ValueError(
                f"Power flow did not converge for {drawn - kept} of {drawn} scenarios of {network.name} in the "
                f"range {load_range}. Choose a narrower one in suite.ranges."
            )
        batch = sample_powers(network, load_range, count - kept, rng)
        solved = network.solve(batch)
        converged = np.isfinite(solved["va"]).all(1)
        powers.append(batch[converged])
        readings.append({kind: values[converged] for kind, values in solved.items()})
        kept, drawn = kept + converged.sum(), drawn + len(batch)
    joined = {kind: np.concatenate([part[kind] for part in readings]) for kind in KINDS}
    return np.concatenate(powers), joined, int(drawn - kept)


def _columns(network: Network, output: str, buses: Sequence[int] | None) -> np.ndarray:
    """With `buses`, those buses, or the lines that end at one of them."""
    rows = network.outputs[output]
    if not buses:
        return np.arange(len(rows))
    if output == "loading":
        ends = network.net.line.loc[rows, ["from_bus", "to_bus"]]
        return np.flatnonzero(ends.isin(network.bus_numbers.index[network.bus_numbers.isin(buses)]).any(axis=1))
    columns = pd.Index(network.bus_numbers[rows]).get_indexer(buses)
    if (columns < 0).any():
        raise ValueError(
            f"{network.name} has no bus {buses[columns.argmin()]} whose {output} varies. Its buses are numbered 1 to "
            f"{len(network.bus_numbers)}; the slack fixes its own voltage, and a generator its magnitude."
        )
    return columns


def _check(load_range: float | str, rows: int, test_rows: int, output: str, noise: float) -> None:
    if load_range != "heavy" and (isinstance(load_range, str) or not 0 < load_range < np.inf):
        raise ValueError(f"suite.ranges holds percentages above 0, or heavy; got {load_range!r}.")
    if min(rows, test_rows) < 2:
        raise ValueError(f"suite.rows and suite.test_rows must be at least 2; got {rows} and {test_rows}.")
    if output not in KINDS:
        raise ValueError(f"suite.outputs holds some of {', '.join(KINDS)}; got {output!r}.")
    if not 0 <= noise < np.inf:
        raise ValueError(f"suite.noise is a standard deviation, 0 or more; got {noise!r}.")


def scenarios(
    load_range: float | str,
    rows: int,
    test_rows: int,
    seed: int,
    buses: Sequence[int] | None = None,
    network: Network | str = DEFAULT_NETWORK,
    output: str = "vm",
    noise: float = 0.0,
) -> PowerFlowTask:
    """One task, whose first `rows` rows are the context. Every context size of one range has the same test rows.

    Args:
        load_range: ± percent, or "heavy".
        buses: Keeps the outputs at these buses alone, numbered from 1.
        network: A network, the name of one of pandapower's, or a JSON file.
        output: vm (p.u.), va (degrees) or loading (percent).
        noise: The standard deviation of normal noise on every output, per unit: radians for angles, and a share of
            the rating for loadings.

    Example:
        task = scenarios(30, rows=500, test_rows=100, seed=0, network="case118", output="va", noise=1e-4)
    """
    _check(load_range, rows, test_rows, output, noise)
    network = load_network(network) if isinstance(network, str) else network
    columns = _columns(network, output, buses)
    if not len(columns):
        raise ValueError(f"{network.name} has no {output} that varies{' at those buses' if buses else ''}.")
    # The range's text seeds the scenarios, and 30.0 must give those of 30.
    label = load_range if isinstance(load_range, str) else f"{load_range:g}"
    x, y, diverged = [], [], 0
    for part, count in (("context", rows), ("test", test_rows)):
        powers, readings, failures = _solved(network, load_range, count, derive_seed(part, label, seed))
        rng = np.random.default_rng(derive_seed(part, label, seed, output))
        measured = readings[output] + noise * KINDS[output][2] * rng.normal(size=readings[output].shape)
        x.append(powers)
        y.append(measured[:, columns])
        diverged += failures
    name = f"load_{label}_rows_{rows}" + f"_noise_{noise:g}" * (noise > 0)
    return PowerFlowTask(
        name if (network.name, output) == (DEFAULT_NETWORK, "vm") else f"{network.name}_{output}_{name}",
        "regression",
        pd.DataFrame(np.concatenate(x), columns=network.base.index),
        np.concatenate(y),
        [(np.arange(rows), np.arange(rows, rows + test_rows))],
        network=network,
        load_range=load_range,
        noise=noise,
        output=output,
        columns=columns,
        diverged=diverged,
    )


def suite(
    seed: int,
    splits: int,
    ranges: Sequence[float | str],
    rows: Sequence[int],
    test_rows: int,
    buses: Sequence[int] | None,
    network: str = DEFAULT_NETWORK,
    outputs: Sequence[str] | str = "vm",
    noise: Sequence[float] | float = 0.0,
) -> Suite:
    """A task for each load range, context size, kind of output and level of noise."""
    refuse_splits(splits, "each scenario is one fold")
    grid = load_network(network)
    tasks = [
        scenarios(load_range, size, test_rows, seed, buses, grid, output, level)
        for load_range in dict.fromkeys(ranges)
        for size in dict.fromkeys(rows)
        for output in dict.fromkeys(np.atleast_1d(outputs).tolist())
        for level in dict.fromkeys(np.atleast_1d(noise).tolist())
    ]
    notes = [
        f"{task.name}: {task.diverged} of {task.diverged + len(task.y)} scenarios did not converge, and were left out."
        for task in tasks
        if task.diverged
    ]
    return Suite(list(tasks), notes)
