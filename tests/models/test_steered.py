import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge as PlainRidge
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pfnbench import PFNRegressor
from pfnbench.models import SteeredPFN, check_properties, load_model
from pfnbench.models.steered.kernel import Kernel, Posterior, Scales
from pfnbench.models.steered.ridge import Ridge
from pfnbench.priors import Domain, generator_for
from pfnbench.priors.gp import GPPrior
from pfnbench.priors.smooth import SmoothPrior
from pfnbench.training.objective import table_losses

SMALL = SmoothPrior(features=(1, 60), rows=(4, 150), outputs=(2, 8), queries=16)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=generator_for(seed, *shape)).double()


def curved(x):
    first, second = x[:, :4].sum(1) / 2, x[:, 2] - x[:, 5]
    return np.c_[first + 0.1 * first**2, np.sin(0.4 * second) + 0.1 * first * second]


def errors_and_coverage(x, y, rows):
    """The shipped model's RMSE, ridge's, and the model's 90% coverage, for each output."""
    x, y = np.asarray(x), np.asarray(y).reshape(len(y), -1)
    ours = PFNRegressor("powerflow").fit(x[:rows], y[:rows])
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 5, 19), alpha_per_target=True))
    answers = ours.predict(x[rows:]), ridge.fit(x[:rows], y[:rows]).predict(x[rows:]).reshape(y[rows:].shape)
    low, high = np.moveaxis(ours.predict_quantiles(x[rows:], [0.05, 0.95]), -1, 0)
    errors = (np.sqrt(np.square(answer - y[rows:]).mean(0)) for answer in answers)
    return *errors, ((low <= y[rows:]) & (y[rows:] <= high)).mean(0)


@pytest.mark.parametrize("inputs", [4, 30])
def test_ridges_held_out_errors_are_those_of_refitting(inputs):
    x = normal(15, inputs)
    x, y = x - x.mean(0), x[:, :2].sum(1, keepdim=True) + 0.5 * normal(15, 1)
    ridge = Ridge.fit(x, y - y.mean())
    plain = PlainRidge(15 * ridge.penalties.item())
    np.testing.assert_allclose(ridge.coefficients[:, 0], plain.fit(x, y[:, 0]).coef_, atol=1e-6)
    refitted = y[0].numpy() - plain.fit(x[1:], y[1:, 0]).predict(x[:1])
    np.testing.assert_allclose(ridge.held_out_errors[0], refitted, rtol=1e-4)


@pytest.mark.parametrize("variance_rows", [90, 150])
def test_the_posterior_and_its_gradient_are_those_of_a_plain_solve(variance_rows):
    x, y, queries, scales = normal(150, 3), normal(150, 2), normal(5, 3), (0.5 * normal(5)).requires_grad_()
    kernel = Kernel(Scales(*scales), normal(3), normal(3, 3))
    posterior = Posterior.of(kernel, x, y, variance_rows)

    def weights(a, b):
        distances = (((a[:, None] - b) @ kernel.root) / scales[4].exp()).square().sum(-1)
        radial = kernel.heights[0] * (-distances / 2).exp() + kernel.heights[1] * (-8 * distances).exp()
        return kernel.constant + (a * kernel.linear) @ b.T + radial

    gram, cross = weights(x, x) + kernel.noise * torch.eye(150), weights(queries, x)
    radial, (slopes, intercepts) = posterior.radial(queries), posterior.linear_function()
    ours, plain = radial @ posterior.values + queries @ slopes + intercepts, cross @ torch.linalg.solve(gram, y)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(mean.sum(), scales, retain_graph=True) for mean in (ours, plain)))
    some = slice(variance_rows)
    explained = cross[:, some] @ torch.linalg.solve(gram[some, some], cross[:, some].T)
    expected = (weights(queries, queries) - explained).diagonal() + kernel.noise
    torch.testing.assert_close(posterior.variance(queries, radial), expected)
    torch.testing.assert_close(posterior.held_out_errors[0], y[0] - gram[0, 1:] @ gram[1:, 1:].inverse() @ y[1:])


@pytest.mark.parametrize("seed", range(8))
def test_the_promises_hold_on_draws_of_the_prior(seed):
    model = load_model("powerflow")
    model.rounds = seed % 4
    check_properties(model, SMALL.sample(generator_for(seed)))


def test_every_weight_gets_a_finite_gradient():
    torch.manual_seed(0)
    model = SteeredPFN(SMALL.domain, width=8, rounds=1)
    for seed, prior in enumerate([GPPrior(features=3, tables=2), *[SMALL] * 8]):
        batch = prior.sample(generator_for(seed))
        table_losses(model(batch.context, batch.x_query), batch, 0).mean().backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in model.parameters())


def test_a_prior_with_classes_is_refused():
    with pytest.raises(ValueError, match="regression alone"):
        SteeredPFN(Domain(4, max_classes=2))


def test_rounds_find_the_few_inputs_that_matter():
    x = normal(500, 40).numpy()
    ours, ridge, coverage = errors_and_coverage(x, curved(x), 200)
    assert (ours < 0.1 * ridge).all()
    assert (coverage > 0.8).all()


def test_units_order_and_constant_columns_do_not_move_predictions():
    x, model = normal(130, 8).numpy(), PFNRegressor("powerflow")
    y = curved(x) + 0.05 * normal(130, 2).numpy()
    plain = np.array(model.fit(x[:100], y[:100]).predict(x[100:], return_std=True))
    other = np.c_[1e6 * x[:, ::-1] + 3e6, np.full(130, 0.1)]
    mean, std = model.fit(other[:100], np.c_[1e-9 * y[:100], np.full(100, 7)]).predict(other[100:], return_std=True)
    np.testing.assert_allclose(1e9 * np.array([mean[:, :2], std[:, :2]]), plain, atol=1e-4)
    np.testing.assert_allclose(mean[:, 2], 7, rtol=1e-12)


@pytest.mark.parametrize("noise", [1e-3, 0.1, 1, 10])
def test_any_noise_is_covered(noise):
    x = normal(1000, 8).numpy()
    ours, ridge, coverage = errors_and_coverage(x, curved(x) + noise * normal(1000, 2).numpy(), 300)
    assert (ours < 1.02 * ridge).all()
    assert 0.84 < coverage.mean() < 0.96


def unsuited(name):
    x, noise = normal(600, 10).numpy(), normal(600).numpy()
    wide = normal(360, 150).numpy()
    twice = np.r_[0:75, 0:75, 150:600]
    return {
        "diabetes": (*load_diabetes(return_X_y=True), 200),
        "noise": (x, noise, 150),
        "steps": (x, np.floor(x[:, 0]) * (x[:, 1] > 0) + 0.3 * noise, 150),
        "wide": (wide, wide[:, :30].sum(1) + noise[:360], 60),
        "wide noise": (wide, noise[:360], 60),
        "copied rows": (x[twice], (x[:, 0] + noise)[twice], 150),
        "noise beside clean outputs": (x, np.c_[curved(x), noise], 150),
    }[name]


@pytest.mark.parametrize(
    "name", ["diabetes", "noise", "steps", "wide", "wide noise", "copied rows", "noise beside clean outputs"]
)
def test_a_table_that_it_does_not_suit_is_no_worse_than_by_ridge(name):
    ours, ridge, coverage = errors_and_coverage(*unsuited(name))
    assert (ours < 1.03 * ridge).all()
    assert (coverage > 0.78).all()


def test_categories_and_gaps():
    rng = np.random.default_rng(0)
    kind, number, effects = rng.integers(12, size=300), rng.normal(size=300), rng.normal(size=12)
    x = pd.DataFrame({"kind": [f"k{code}" for code in kind], "a": number, "b": np.where(kind < 3, np.nan, 1.0)})
    y = effects[kind] + number
    assert PFNRegressor("powerflow").fit(x[:200], y[:200]).score(x[200:], y[200:]) > 0.999


def test_a_thousand_inputs_and_two_thousand_outputs():
    model = load_model("powerflow")
    model.rounds = 1
    factors = normal(80, 3).numpy()
    x, y = factors @ normal(3, 1000).numpy(), np.tanh(0.2 * factors @ normal(3, 2000).numpy())
    assert PFNRegressor(model).fit(x[:60], y[:60]).score(x[60:], y[60:]) > 0.99
    with pytest.raises(ValueError, match="limit of 1,000"):
        PFNRegressor(model).fit(np.c_[x, x[:, :1]], y)


@pytest.mark.parametrize(("rows", "inputs"), [(6, 2), (8, 3), (12, 30)])
def test_on_a_handful_of_noisy_rows_it_is_on_average_no_worse_than_ridge(rows, inputs):
    tables = [normal(rows + 100, inputs + 1, seed=seed).numpy() for seed in range(25)]
    found = np.array([errors_and_coverage(x[:, 1:], x[:, 1] + 0.5 * x[:, 0], rows) for x in tables])
    ours, ridge, coverage = found[..., 0].T
    assert np.log(ours / ridge).mean() < 0.02
    assert coverage.mean() > 0.8
