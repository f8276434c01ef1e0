"""AC power flow on the IEEE 33-bus feeder: 32 real and 32 reactive loads in, 32 voltage magnitudes out."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from pfnbench.priors.base import derive_seed
from pfnbench.tasks.folds import refuse_splits
from pfnbench.tasks.task import Suite, Task

HEAVY_LEVELS = (0.5, 2.8)
HEAVY_SPREAD = 0.2
TOLERANCE = 1e-11
MAX_ITERATIONS = 300


@dataclass(frozen=True)
class Feeder:
    """Per unit, without the slack bus. The feeder has no shunts, so every bus is at 1 p.u. when unloaded."""

    impedance: np.ndarray
    base_load: np.ndarray  # real loads, then reactive

    def voltages(self, loads: np.ndarray) -> np.ndarray:
        """Magnitudes [scenarios, 32], by fixed-point iteration on all scenarios at once."""
        real, reactive = np.split(loads, 2, axis=1)
        power = real + 1j * reactive
        voltage = np.ones_like(power)
        for _ in range(MAX_ITERATIONS):
            previous, voltage = voltage, 1 - (power / voltage).conj() @ self.impedance.T
            settled = np.abs(voltage - previous).max(1) < TOLERANCE
            if settled.all():
                return np.abs(voltage)
        raise ValueError(f"Power flow did not converge for {(~settled).sum()} of {len(loads)} loads.")

    def sample_loads(self, load_range: float | str, count: int, rng: np.random.Generator) -> np.ndarray:
        """Each load within ±`load_range` percent. `heavy` scales them all by one wide common level as well."""
        spread, level = HEAVY_SPREAD, rng.uniform(*HEAVY_LEVELS, (count, 1))
        if load_range != "heavy":
            spread, level = float(load_range) / 100, np.ones_like(level)
        return self.base_load * level * rng.uniform(1 - spread, 1 + spread, (count, len(self.base_load)))


@cache
def _network() -> Any:
    from pandapower.networks import case33bw

    return case33bw()


def reference_voltages(loads: np.ndarray) -> np.ndarray:
    """pandapower's Newton-Raphson, one scenario at a time."""
    from pandapower import runpp

    network, voltages = copy.deepcopy(_network()), []
    for load in loads * network.sn_mva:
        network.load["p_mw"], network.load["q_mvar"] = np.split(load, 2)
        runpp(network, tolerance_mva=1e-10, numba=False)
        voltages.append(network.res_bus.vm_pu.to_numpy(copy=True)[1:])
    return np.array(voltages)


@cache
def ieee33() -> Feeder:
    network = _network()
    base_ohm = network.bus.vn_kv.iloc[0] ** 2 / network.sn_mva
    admittance = np.zeros((len(network.bus),) * 2, complex)
    for line in network.line[network.line.in_service].itertuples():
        ends = np.ix_(*[[line.from_bus, line.to_bus]] * 2)
        ohm = complex(line.r_ohm_per_km, line.x_ohm_per_km) * line.length_km
        admittance[ends] += np.array([[1, -1], [-1, 1]]) * base_ohm / ohm
    loads = network.load.sort_values("bus")
    return Feeder(np.linalg.inv(admittance[1:, 1:]), np.r_[loads.p_mw, loads.q_mvar] / network.sn_mva)


def scenarios(
    load_range: float | str, rows: int, test_rows: int, seed: int, buses: Sequence[int] | None = None
) -> Task:
    """Every context size of one range is scored on the same test rows. Buses are numbered 2 to 33."""
    if buses and not all(2 <= bus <= 33 for bus in buses):
        raise ValueError(f"Buses are numbered 2 to 33; got {list(buses)}.")
    feeder = ieee33()
    generators = (np.random.default_rng(derive_seed(part, str(load_range), seed)) for part in ("context", "test"))
    loads = np.concatenate(
        [feeder.sample_loads(load_range, *part) for part in zip((rows, test_rows), generators, strict=True)]
    )
    x = pd.DataFrame(loads, columns=[f"{part}{bus}" for part in "pq" for bus in range(2, 34)])
    # The last bits depend on the number of threads, and stored scores are matched to their data bit for bit.
    with threadpool_limits(1):
        y = feeder.voltages(loads)[:, [bus - 2 for bus in buses or range(2, 34)]]
    return Task(f"load_{load_range}_rows_{rows}", "regression", x, y, [(np.arange(rows), np.arange(rows, len(x)))])


def suite(
    seed: int,
    splits: int,
    ranges: Sequence[float | str],
    rows: Sequence[int],
    test_rows: int,
    buses: Sequence[int] | None,
) -> Suite:
    refuse_splits(splits, "each scenario is one fold")
    return Suite([scenarios(load_range, size, test_rows, seed, buses) for load_range in ranges for size in rows])
