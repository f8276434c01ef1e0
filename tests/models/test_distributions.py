import math

import pytest
import torch

from pfnbench.models.distributions import Bars, NormalBars, NormalMixture, Rescaled, kl_from_normal, normal_log_density

LOGITS = torch.randn(1, 12, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@pytest.mark.parametrize(
    "density",
    [
        Bars(LOGITS),
        NormalBars(LOGITS),
        NormalMixture(LOGITS[:, :3], LOGITS[:, 3:6], LOGITS[:, 6:9].sigmoid()),
        Rescaled(Bars(LOGITS), torch.tensor(1.0), torch.tensor(0.5)),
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


def test_kl_matches_the_closed_form_for_normals():
    mean, std = torch.tensor([0.3]).double(), torch.tensor([0.5]).double()
    divergence = kl_from_normal(mean, std, lambda y: normal_log_density(y, torch.tensor(1.0), torch.tensor(2.0)))
    assert divergence.item() == pytest.approx(math.log(2 / 0.5) + (0.25 + 0.49) / 8 - 0.5, abs=1e-6)
