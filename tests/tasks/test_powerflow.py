import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

from pfnbench import PFNRegressor
from pfnbench.tasks.powerflow import ieee33, reference_voltages, scenarios


def test_voltages_match_newton_raphson():
    feeder, rng = ieee33(), np.random.default_rng(0)
    loads = np.concatenate([feeder.base_load[None], *(feeder.sample_loads(size, 3, rng) for size in (5, 50, "heavy"))])
    voltages = feeder.voltages(loads)
    np.testing.assert_allclose(voltages, reference_voltages(loads), rtol=0, atol=1e-8)
    assert (voltages[0].argmin() + 2, round(voltages[0].min(), 5)) == (18, 0.91309)


def test_scenarios_do_not_depend_on_the_number_of_threads():
    voltages = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            voltages.append(scenarios("heavy", 500, 1000, seed=1).y)
    np.testing.assert_array_equal(*voltages)


def test_a_load_past_collapse_is_an_error():
    with pytest.raises(ValueError, match="did not converge for 1 of 2"):
        ieee33().voltages(ieee33().base_load * np.array([[1], [10]]))


@pytest.mark.parametrize(("load_range", "ratio"), [(30, 1.3), ("heavy", 0.5)])
def test_the_shipped_model_against_least_squares(load_range, ratio):
    task = scenarios(load_range, 500, 200, seed=7)
    errors = [
        np.abs(model.fit(task.x[:500], task.y[:500]).predict(task.x[500:]) - task.y[500:]).mean()
        for model in (PFNRegressor("powerflow"), LinearRegression())
    ]
    assert errors[0] < ratio * errors[1]
