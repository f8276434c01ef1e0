import gpytorch
import numpy as np
import pytest
import torch

from pfnbench.cli.help import names_in
from pfnbench.priors import Draws, generator_for
from pfnbench.priors.gp import CompositionalPrior, GPPrior, dense
from pfnbench.priors.jumps import JumpPrior
from pfnbench.priors.mixture import MixturePrior
from pfnbench.priors.scm import BatchedSCMPrior, SCMPrior
from pfnbench.priors.scm.graph import sample_parents
from pfnbench.settings.config import configure
from pfnbench.settings.parts import build
from pfnbench.training.settings import TrainSettings


@pytest.mark.parametrize("name", names_in("pfnbench.conf", "prior"))
def test_a_batch_depends_on_its_generator_alone(name):
    prior = build(configure(TrainSettings, {"prior": name}).prior)
    before = torch.get_rng_state()
    first, again, other = (prior.sample(generator_for(key)) for key in (1, 1, 2))
    assert torch.equal(before, torch.get_rng_state())
    torch.testing.assert_close(first.context.x, again.context.x, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(first.y_query, again.y_query)
    assert not torch.equal(first.y_query, other.y_query)
    assert first.context.x.shape[-1] <= prior.domain.features


@pytest.mark.parametrize("name", ["rbf", "matern32"])
def test_exact_posterior_matches_gpytorch(name):
    batch = GPPrior(features=3, rows=30, queries=7, tables=1, kernel=name).sample(generator_for(0))
    base = gpytorch.kernels.RBFKernel() if name == "rbf" else gpytorch.kernels.MaternKernel(1.5)

    class Reference(gpytorch.models.ExactGP):
        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(torch.zeros(len(x)).double(), self.kernel(x))

    likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=gpytorch.constraints.Positive())
    reference = Reference(batch.context.x[0], batch.context.y[0, :, 0], likelihood)
    reference.kernel = gpytorch.kernels.ScaleKernel(base)
    reference.double().eval()
    base.lengthscale, reference.kernel.outputscale, likelihood.noise = 0.6, 0.01, 1e-4
    expected = likelihood(reference(batch.x_query[0]))
    torch.testing.assert_close(batch.exact_mean[0, :, 0], expected.mean, atol=1e-6, rtol=0)
    torch.testing.assert_close(batch.exact_std[0, :, 0], expected.stddev, atol=1e-6, rtol=0)


@pytest.mark.parametrize("prior", [GPPrior(features=10, rows=900, tables=1, outputs=30), CompositionalPrior(outputs=4)])
def test_draws_follow_their_posterior_at_any_size(prior):
    batch = prior.sample(generator_for(0))
    assert ((batch.y_query - batch.exact_mean) / batch.exact_std).std() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("name", ["rbf", "matern12", "matern32", "matern52", "periodic"])
def test_batched_kernels_are_gpytorchs(name):
    x = 3 * torch.rand(2, 9, 1 if name == "periodic" else 3, generator=generator_for(0)).double()
    if name == "periodic":
        kernel = gpytorch.kernels.PeriodicKernel().double().initialize(period_length=1.0)
    else:
        kernel = gpytorch.kernels.RBFKernel() if name == "rbf" else gpytorch.kernels.MaternKernel(int(name[-2]) / 2)
    torch.testing.assert_close(dense(name, x), kernel.double().initialize(lengthscale=1.0)(x).to_dense())


def test_batches_mix_kinds_keep_to_their_budget_and_lengthen():
    prior = BatchedSCMPrior((10, 20), (3, 3), queries=8, tiny=0, batch_cells=2400, final_rows=(40, 80))
    assert [prior.rows_at(share) for share in (0, 0.6, 0.75, 0.9, 1)] == [(10, 20)] * 2 + [(20, 40)] + [(40, 80)] * 2
    short, long = ([prior.sample_mixed(generator_for(key), share) for key in range(4)] for share in (0, 1))
    assert max(mixed.tables for mixed in long) < min(mixed.tables for mixed in short)
    assert all(40 <= mixed.batch.context.x.shape[1] <= 80 for mixed in long)
    assert all(len(mixed.classes.unique()) > 1 for mixed in short)
    for mixed in short:
        parts = mixed.by_kind()
        assert [part.context.classes for part in parts for _ in range(part.tables)] == sorted(mixed.classes.tolist())
        assert all(set(part.y_query.flatten().tolist()) <= set(range(part.context.classes)) for part in parts[1:])


def test_jumps_are_flat_between_few_steps():
    batch = JumpPrior(jumps=3, noise_variance=1e-14).sample(generator_for(0))
    for x, y in zip(batch.context.x[..., 0], batch.context.y[..., 0], strict=True):
        assert 1 <= (y[x.argsort()].diff().abs() > 1e-5).sum() <= 3


def test_a_mixture_follows_its_weights():
    mixture = MixturePrior({"short": JumpPrior(rows=3), "long": JumpPrior(rows=4, features=2)}, {"long": 3})
    assert np.mean([mixture.sample(generator_for(key)).context.x.shape[1] == 4 for key in range(200)]) == pytest.approx(
        0.75, abs=0.08
    )
    assert (mixture.domain.features, mixture.domain.scaling) == (2, "context")


def test_graphs_are_sparse_and_acyclic():
    for key in range(20):
        for node, parents in enumerate(sample_parents(Draws(generator_for(key)), 8)):
            assert len(parents) <= 3
            assert all(parent < node for parent in parents)


def test_scm_tables_are_valid_and_varied():
    prior, seen = SCMPrior(rows=(20, 200), max_cells=2000, mixtures=0.3), set()
    for key in range(250):
        batch = prior.sample(generator_for(key))
        x, y, classes = batch.context.x[0], batch.context.y, batch.context.classes
        assert x.numel() <= 2000
        assert not x.isinf().any()
        assert y.isfinite().all()
        assert y.std() > 0
        assert (x[:, batch.context.categorical[0]].nan_to_num() % 1 == 0).all()
        assert not classes or batch.y_query.max() < classes <= 10
        traits = {
            "regression": not classes,
            "many classes": classes > 5,
            "imbalance": classes == 2 and abs(y.mean() - 0.5) > 0.4,
            "missing": x.isnan().any(),
            "categories": batch.context.categorical.any(),
            "outliers": ((x - x.median(0).values).abs() > 200 * (x.quantile(0.9, 0) - x.quantile(0.1, 0)).add(1)).any(),
        }
        seen |= {name for name, present in traits.items() if present}
    assert seen == set(traits)
