"""AC power flow on a pandapower network, for many scenarios of load and generation.

pandapower turns the network, with its switches, transformers and shunts, into an admittance matrix. lightsim2grid's
Newton-Raphson then solves each scenario on that matrix, several hundred times faster than pandapower does.
"""

import copy
import difflib
import inspect
import logging
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

# Each kind of output: pandapower's table and column, and what one per unit is in the column's unit.
KINDS = {
    "vm": ("res_bus", "vm_pu", 1.0),
    "va": ("res_bus", "va_degree", 180 / np.pi),
    "loading": ("res_line", "loading_percent", 100.0),
}
# Each kind of input: its prefix, pandapower's table and column, and the complex power that one unit of it feeds in.
INJECTIONS = (
    ("p", "load", "p_mw", -1),
    ("q", "load", "q_mvar", -1j),
    ("gen_p", "gen", "p_mw", 1),
    ("sgen_p", "sgen", "p_mw", 1),
    ("sgen_q", "sgen", "q_mvar", 1j),
)
# With one of these options, a scenario is more than a new power at each bus.
BEYOND_INJECTIONS = ("enforce_q_lims", "enforce_p_lims", "distributed_slack", "tdpf")
MISMATCH, MAX_ITERATIONS, AGREEMENT = 1e-10, 30, 1e-8
Readings = dict[str, np.ndarray]
log = logging.getLogger(__name__)


def _run_pandapower(net: Any) -> None:
    from pandapower import runpp

    runpp(net, tolerance_mva=MISMATCH, max_iteration=MAX_ITERATIONS, numba=False, lightsim2grid=False)


class Network:
    """A pandapower network as a function, from its loads and generation to its voltages and line loadings.

    Buses are numbered from 1, in the order of the network's bus table.

    Args:
        net: A pandapower network, which is copied.
        name: For the names of tasks, and for messages.

    Attributes:
        base: The power of each input in the network as given, per unit, by name. Powers of zero are no inputs.
        outputs: For each kind, the rows of pandapower's table that a scenario can change.

    Example:
        network = load_network("case30")
        angles = network.solve(1.1 * network.base.to_numpy()[None])["va"]
    """

    def __init__(self, net: Any, name: str) -> None:
        from pandapower.pypower.idx_brch import F_BUS, T_BUS
        from pandapower.pypower.idx_bus import BASE_KV

        self.name, self.net = name, copy.deepcopy(net)
        net = self.net
        try:
            _run_pandapower(net)
        except Exception as error:  # pandapower raises many types, UserWarning among them
            raise ValueError(f"pandapower cannot solve the network {name} as it is given: {error}") from None
        case = net._ppc["internal"]
        if "V" not in case:
            raise ValueError(f"The network {name} has no bus to solve for: all are slack buses, or cut off.")
        self._case = {key: case[key] for key in ("V", "Sbus", "ref", "pv", "pq")} | {"Ybus": case["Ybus"].tocsc()}
        # Closed switches merge buses into one node. Buses without supply get nodes past the end.
        self._node = pd.Series(net._pd2ppc_lookups["bus"][net.bus.index], net.bus.index)
        self.bus_numbers = pd.Series(np.arange(1, len(net.bus) + 1), net.bus.index)
        self._inputs = self._find_inputs()
        self.base = self._inputs["power"]

        in_service = case["branch_is"][: len(net.line)]  # lines are the first branches
        lines, branches = net.line[in_service], slice(in_service.sum())
        rated_mva = 3**0.5 * (lines["max_i_ka"] * lines["df"] * lines["parallel"]).to_numpy()
        ends = [case["branch"][branches, end].real.astype(int) for end in (F_BUS, T_BUS)]
        rated = rated_mva > 0
        self._loading_at_ends = [
            sparse.diags(100 * net.sn_mva / (rated_mva * case["bus"][end, BASE_KV])[rated])
            @ admittance[branches][rated]
            for end, admittance in zip(ends, (case["Yf"], case["Yt"]), strict=True)
        ]
        self.outputs = {
            "vm": net.bus.index[self._node.isin(case["pq"])],
            "va": net.bus.index[self._node.isin(np.r_[case["pq"], case["pv"]])],
            "loading": lines.index[rated],
        }
        self.batched = not any(map(net._options.get, BEYOND_INJECTIONS)) and self._solvers_agree()
        if not self.batched:
            log.warning(
                "%s has parts or options that only pandapower models, such as loads that depend on voltage, FACTS "
                "devices or limits on reactive power. It solves the scenarios itself, some tens a second.",
                name,
            )

    def _find_inputs(self) -> pd.DataFrame:
        parts = []
        for prefix, table, column, unit in INJECTIONS:
            elements = self.net[table].sort_values("bus", key=lambda bus: bus.map(self.bus_numbers), kind="stable")
            node = elements["bus"].map(self._node)
            # The slack takes up whatever is set at its own node.
            matters = node.isin(np.r_[self._case["pq"], self._case["pv"]]) & elements["in_service"]
            elements = elements[matters & (elements[column] * elements["scaling"] != 0)]
            number, repeat = elements["bus"].map(self.bus_numbers), elements.groupby("bus").cumcount()
            names = [f"{prefix}{bus}" + f"_{n + 1}" * (n > 0) for bus, n in zip(number, repeat, strict=True)]
            part = {
                "table": table,
                "column": column,
                "element": elements.index,
                "node": node[elements.index].to_numpy(int),
                "feeds": unit * elements["scaling"].to_numpy(complex),
                "power": elements[column].to_numpy(float) / self.net.sn_mva,
            }
            parts += [pd.DataFrame(part, names)] if names else []
        if not parts:
            raise ValueError(f"The network {self.name} has no load or generation in service to vary.")
        return pd.concat(parts)

    def _solvers_agree(self) -> bool:
        probe = self.base.to_numpy() * np.random.default_rng(0).uniform(0.9, 1, (1, len(self.base)))
        fast, reference = self._solve_batched(probe), self.solve_with_pandapower(probe)
        return all(np.allclose(fast[kind], reference[kind], AGREEMENT, AGREEMENT * KINDS[kind][2]) for kind in KINDS)

    def solve(self, powers: np.ndarray) -> Readings:
        """Each kind's [scenarios, outputs], from [scenarios, inputs]. A scenario that does not converge is all NaN."""
        return self._solve_batched(powers) if self.batched else self.solve_with_pandapower(powers)

    def _solve_batched(self, powers: np.ndarray) -> Readings:
        from lightsim2grid.algorithm import NRSing_KLU

        case, inputs, solver = self._case, self._inputs, NRSing_KLU()
        feeds = sparse.csr_array((inputs["feeds"], (range(len(inputs)), inputs["node"])), (len(inputs), len(case["V"])))
        injections = np.ascontiguousarray(case["Sbus"] + (powers - self.base.to_numpy()) @ feeds)
        slack, pv, pq = (case[key].astype(np.int32) for key in ("ref", "pv", "pq"))
        slack_shares = np.isin(range(len(case["V"])), slack) / len(slack)
        voltages = np.full(injections.shape, np.nan, complex)
        for voltage, injection in zip(voltages, injections, strict=True):
            start = case["V"].copy()
            if solver.compute_pf(case["Ybus"], start, injection, slack, slack_shares, pv, pq, MAX_ITERATIONS, MISMATCH):
                voltage[:] = solver.get_V()
            else:
                solver.reset()
        magnitudes, angles = (voltages[:, self._node[self.outputs[kind]]] for kind in ("vm", "va"))
        return {
            "vm": np.abs(magnitudes),
            "va": self._unwrapped(np.angle(angles, deg=True)),
            "loading": np.maximum(*(np.abs(end @ voltages.T).T for end in self._loading_at_ends)),
        }

    def solve_with_pandapower(self, powers: np.ndarray) -> Readings:
        """As `solve`, by pandapower's own Newton-Raphson."""
        from pandapower import LoadflowNotConverged

        net, inputs = copy.deepcopy(self.net), self._inputs.reset_index()
        readings = {kind: np.full((len(powers), len(rows)), np.nan) for kind, rows in self.outputs.items()}
        for scenario, power in enumerate(powers * net.sn_mva):
            for (table, column), group in inputs.groupby(["table", "column"]):
                net[table].loc[group["element"], column] = power[group.index]
            with suppress(LoadflowNotConverged):
                _run_pandapower(net)
                for kind, (table, column, _) in KINDS.items():
                    readings[kind][scenario] = net[table].loc[self.outputs[kind], column]
        return readings | {"va": self._unwrapped(readings["va"])}

    def _unwrapped(self, degrees: np.ndarray) -> np.ndarray:
        """Within half a turn of the network's own angles, so that no bus jumps between 180 and -180."""
        own = self.net.res_bus.loc[self.outputs["va"], "va_degree"].to_numpy()
        return degrees - 360 * np.round((degrees - own) / 360)


@cache
def _named_network(name: str) -> Network:
    from pandapower import networks

    builders = {
        key: builder
        for key, builder in inspect.getmembers(networks, inspect.isfunction)
        if builder.__module__.startswith("pandapower.networks")
        and all(
            argument.default is not argument.empty or argument.kind is argument.VAR_KEYWORD
            for argument in inspect.signature(builder).parameters.values()
        )
    }
    if name not in builders:
        close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, builders, 1))
        raise ValueError(f"suite.network: {name!r} is neither a file nor one of pandapower's networks.{close}")
    return Network(builders[name](), name)


def load_network(source: str) -> Network:
    """The name of a function in `pandapower.networks`, or a file that `pandapower.to_json` wrote."""
    from pandapower import from_json_string, pandapowerNet

    path = Path(source).expanduser()
    if not path.is_file():
        return _named_network(source)
    try:
        net = from_json_string(path.read_text("utf-8-sig"), convert=True)
    except Exception as error:
        raise ValueError(f"{path} is not a network that pandapower.to_json wrote: {error}") from None
    if not isinstance(net, pandapowerNet):
        raise ValueError(f"{path} is JSON, but not a network that pandapower.to_json wrote.")
    return Network(net, path.stem)
