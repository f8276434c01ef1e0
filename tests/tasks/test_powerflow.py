from dataclasses import replace

import numpy as np
import pandapower
import pandas as pd
import pytest
from pandapower import networks
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

from pfnbench import PFNRegressor
from pfnbench.baselines.solver import ExactSolver
from pfnbench.harness.settings import EvaluateSettings
from pfnbench.harness.suites import load_suite
from pfnbench.settings.config import configure
from pfnbench.tasks.network import Network, load_network
from pfnbench.tasks.powerflow import sample_powers, scenarios, suite


def by_pandapower(net, powers):
    """Sets each element from its input's name, and so shares nothing with the code under test."""
    for name, power in powers.items():
        table, _, rest = name.partition("_") if "gen" in name else ("load", "", name)
        bus, _, repeat = rest[1:].partition("_")
        column = {"p": "p_mw", "q": "q_mvar"}[rest[0]]
        own = net[table].query(f"bus == {net.bus.index[int(bus) - 1]} and in_service and {column} != 0")
        net[table].loc[own.index[int(repeat or 1) - 1], column] = power * net.sn_mva
    pandapower.runpp(net, tolerance_mva=1e-10, numba=False, lightsim2grid=False)
    return net


def awkward():
    """Switches, a three-winding transformer, wards, two slacks, gaps in the indices, and a bus that is cut off."""
    net = networks.example_multivoltage()
    pandapower.create_load(net, net.load.bus[5], 0.2, 0.1, scaling=0.5)
    pandapower.create_load(net, net.load.bus[6], 9, 9, in_service=False)
    pandapower.create_load(net, pandapower.create_bus(net, 10, index=500), 1, 1)
    pandapower.create_ext_grid(net, net.load.bus[1], vm_pu=1.01, va_degree=-1)
    net.line.loc[0, "parallel"], net.line.loc[2, "in_service"] = 2, False
    return net


def voltage_dependent():
    net = networks.case9()
    net.load["const_z_p_percent"] = 60.0
    return net


def with_reactive_limits():
    net = networks.case9()
    pandapower.set_user_pf_options(net, enforce_q_lims=True)
    return net


@pytest.mark.parametrize(
    ("build", "batched"),
    [
        (networks.case118, True),
        (awkward, True),
        (voltage_dependent, False),
        (with_reactive_limits, False),
    ],
)
def test_a_saved_network_is_solved_as_pandapower_solves_it(build, batched, tmp_path):
    net = build()
    (tmp_path / "grid.json").write_text(pandapower.to_json(net), "utf-8-sig")
    network = load_network(str(tmp_path / "grid.json"))
    powers = sample_powers(network, 30, 2, np.random.default_rng(0))
    solved, rows = network.solve(powers), network.outputs
    by_pandapower(net, pd.Series(powers[1], network.base.index))
    assert network.batched == batched
    np.testing.assert_allclose(solved["vm"][1], net.res_bus.vm_pu[rows["vm"]], rtol=0, atol=1e-8)
    np.testing.assert_allclose(solved["va"][1], net.res_bus.va_degree[rows["va"]], rtol=0, atol=np.degrees(1e-8))
    np.testing.assert_allclose(solved["loading"][1], net.res_line.loading_percent[rows["loading"]], rtol=0, atol=1e-6)


def test_the_feeder_has_its_published_lowest_voltage():
    feeder = load_network("case33bw")
    (voltages,) = feeder.solve(feeder.base.to_numpy()[None])["vm"]
    np.testing.assert_allclose(voltages, feeder.net.res_bus.vm_pu[1:], rtol=0, atol=1e-8)
    assert (voltages.argmin() + 2, round(voltages.min(), 5)) == (18, 0.91309)


def test_a_seed_gives_the_scenarios_of_the_first_release():
    task = scenarios("heavy", 3, 2, seed=1, buses=[33, 18])
    assert task.name == "load_heavy_rows_3"
    assert list(task.x) == [f"{part}{bus}" for part in "pq" for bus in range(2, 34)]
    assert task.x.to_numpy()[[0, 4], [0, 63]].tolist() == [0.009417341230914342, 0.0072799133297613335]
    np.testing.assert_allclose(task.y[4], [0.7901276466, 0.78554822986], rtol=0, atol=1e-9)


def test_scenarios_do_not_depend_on_the_number_of_threads():
    voltages = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            uncached = Network(load_network("case33bw").net, "own")
            voltages.append(scenarios("heavy", 200, 100, seed=1, network=uncached).y)
    np.testing.assert_array_equal(*voltages)


def test_a_load_past_collapse_gives_no_number_and_spoils_no_other():
    feeder = load_network("case33bw")
    solved = feeder.solve(feeder.base.to_numpy() * np.array([[2], [10], [2]]))
    for values in solved.values():
        assert np.isnan(values[1]).all()
        np.testing.assert_allclose(values[0], values[2], rtol=1e-9, equal_nan=False)


def test_scenarios_that_diverge_are_counted_and_replaced():
    found = suite(0, 10, ["heavy"], [30], 30, None, "case9")
    (task,) = found.tasks
    assert task.y.shape == (60, 6)
    assert task.y.min() > 0.4
    assert task.diverged > 0
    assert f"{task.diverged} of {60 + task.diverged} scenarios did not converge" in found.notes[0]


@pytest.mark.parametrize(("output", "unit"), [("vm", 1), ("va", 180 / np.pi), ("loading", 100)])
def test_noise_is_per_unit_on_context_and_test_rows(output, unit):
    clean, noisy = (scenarios(30, 50, 50, 0, output=output, noise=level) for level in (0, 1e-3))
    assert clean.x.equals(noisy.x)
    assert (noisy.y - clean.y).reshape(2, -1).std(1) == pytest.approx(1e-3 * unit, rel=0.06)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network": "case118x"}, "Did you mean case118"),
        ({"network": "create_bus"}, "neither a file nor"),
        ({"network": "list.json"}, "not a network"),
        ({"network": "cut.json"}, "not a network"),
        ({"output": "power"}, "vm, va, loading"),
        ({"load_range": "light"}, "or heavy"),
        ({"load_range": 1e5}, "did not converge"),
        ({"noise": -1}, "standard deviation"),
        ({"buses": [1]}, "no bus 1 whose vm varies"),
    ],
)
def test_bad_settings_are_named(changes, message, here):
    (here / "list.json").write_text("[1]")
    (here / "cut.json").write_text('{"_module": "pandapower.auxiliary", "_cl')
    with pytest.raises(ValueError, match=message):
        scenarios(**{"load_range": 30, "rows": 3, "test_rows": 3, "seed": 0} | changes)


def test_the_suite_has_a_task_for_each_kind_of_output_and_the_solver_knows_each():
    values = {"suite.network": "case9", "suite.outputs": ["vm", "va", "loading"], "suite.test_rows": 5}
    tasks = load_suite(configure(EvaluateSettings, {"suite": "powerflow", "suite.rows": [20]} | values)).tasks
    assert [task.name for task in tasks] == [f"case9_{kind}_load_30_rows_20" for kind in ("vm", "va", "loading")]
    for task in tasks:
        np.testing.assert_allclose(ExactSolver().build(task, 0, 1).predict(task.x), task.y, atol=1e-9)
    assert ExactSolver().unsupported(replace(tasks[0], x=tasks[0].x.iloc[:, 1:]))


@pytest.mark.parametrize(
    ("load_range", "options", "ratio"),
    [
        (30, {}, 0.1),
        ("heavy", {}, 0.008),
        (30, {"noise": 1e-4}, 1.01),
        (30, {"network": "case118", "output": "loading"}, 0.5),
    ],
)
def test_the_shipped_model_against_least_squares(load_range, options, ratio):
    task = scenarios(load_range, 500, 500, seed=7, **options)
    x, y = task.x[500:], task.y[500:]
    ours, linear = (model.fit(task.x[:500], task.y[:500]) for model in (PFNRegressor("powerflow"), LinearRegression()))
    assert np.abs(ours.predict(x) - y).mean() < ratio * np.abs(linear.predict(x) - y).mean()
    low, high = np.moveaxis(ours.predict_quantiles(x, [0.05, 0.95]), -1, 0)
    # Without noise, one context's coverage can be well below the mean over contexts.
    assert (0.85 if "noise" in options else 0.75) < ((low < y) & (y < high)).mean() < 0.95
