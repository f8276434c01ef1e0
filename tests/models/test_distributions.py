import math

import pytest
import torch
from scipy.stats import norm

from pfnbench.models.distributions import (
    Bars,
    NormalBars,
    NormalMixture,
    Rescaled,
    WithPointMass,
    kl_from_normal,
    normal_log_density,
)
from pfnbench.models.kernel.warp import Warp, Warped, with_mean

LOGITS = torch.randn(1, 12, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@pytest.mark.parametrize(
    "density",
    [
        Bars(LOGITS),
        NormalBars(LOGITS),
        NormalMixture(LOGITS[:, :3], LOGITS[:, 3:6], LOGITS[:, 6:9].sigmoid()),
        Rescaled(Bars(LOGITS), torch.tensor(1.0), torch.tensor(0.5)),
        Warped(
            NormalMixture(LOGITS[:, :3], LOGITS[:, 3:6] / 2, LOGITS[:, 6:9].sigmoid() / 2),
            Warp(*torch.tensor([0.1, 0.3, 0.5, 0.7, -4.0, 4.0]).double()),
        ),
    ],
)
def test_moments_and_quantiles_agree_with_the_integrated_density(density):
    y = torch.linspace(-10, 10, 200_001, dtype=torch.float64)
    mass = density.log_prob(y[:, None])[:, 0].exp() * 1e-4
    assert mass.sum() == pytest.approx(1, abs=1e-3)
    assert mass @ y == pytest.approx(density.mean.item(), abs=1e-3)
    assert (mass @ (y - density.mean).square()).sqrt() == pytest.approx(density.std.item(), abs=1e-3)
    for level in (0.001, 0.05, 0.5, 0.9, 0.999):
        assert mass[y <= density.quantile(level)].sum() == pytest.approx(level, abs=1e-3)
    together = density.quantile(torch.tensor([[0.05], [0.9]], dtype=torch.float64))
    torch.testing.assert_close(together, torch.stack([density.quantile(0.05), density.quantile(0.9)]))


def test_a_floor_gives_the_censored_normal():
    zero, one = torch.zeros(1, 1).double(), torch.ones(1, 1).double()
    identity = Warp(*torch.tensor([0, 1e4, 0, 1e-4, -9, 9], dtype=torch.float64), floor=0.0)
    density = Warped(NormalMixture(zero, one / 2, one), identity)
    assert density.log_prob(zero[0]).exp().item() == pytest.approx(norm.cdf(-0.5))
    assert density.mean.item() == pytest.approx(0.5 * norm.cdf(0.5) + norm.pdf(0.5), abs=0.02)  # 14 nodes
    assert [density.quantile(level).item() for level in (0.3, 0.5)] == [0, pytest.approx(0.5)]


@pytest.mark.parametrize("widest", [0.5, 3, 30])
def test_a_warped_mixture_can_be_given_a_mean(widest):
    logarithm, wanted = Warp(*torch.tensor([0, 1e-3, 7, 1, -3, 3]).double()), torch.tensor([2.5]).double()
    mixture = NormalMixture(LOGITS[:, :3], LOGITS[:, 3:6] / 4, torch.tensor([[0.2, 0.4, widest]]).double())
    assert Warped(with_mean(mixture, logarithm, wanted), logarithm).mean.item() == pytest.approx(2.5, rel=1e-6)


def test_a_point_mass_takes_its_share_of_the_quantiles_and_moments():
    """60% at 1, and otherwise a standard normal."""
    zero, one = torch.zeros(1, 1).double(), torch.ones(1, 1).double()
    density = WithPointMass(one[0, 0], torch.tensor([1.5]).double().log(), NormalMixture(zero, zero, one))
    below = 0.4 * norm.cdf(1)
    quantiles = [density.quantile(level).item() for level in (0.1, below + 1e-6, below + 0.6 - 1e-6, 0.99)]
    assert quantiles == [pytest.approx(norm.ppf(0.25)), 1, 1, pytest.approx(norm.ppf(0.975))]
    assert (density.mean.item(), density.std.item()) == pytest.approx((0.6, 0.8))
    assert density.log_prob(torch.tensor([[1.0], [0.0]])).exp()[:, 0].tolist() == pytest.approx(
        [0.6, 0.4 * norm.pdf(0)]
    )


def test_kl_matches_the_closed_form_for_normals():
    mean, std = torch.tensor([0.3]).double(), torch.tensor([0.5]).double()
    divergence = kl_from_normal(mean, std, lambda y: normal_log_density(y, torch.tensor(1.0), torch.tensor(2.0)))
    assert divergence.item() == pytest.approx(math.log(2 / 0.5) + (0.25 + 0.49) / 8 - 0.5, abs=1e-6)
