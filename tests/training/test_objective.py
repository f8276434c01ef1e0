import math

import pytest
import torch

from pfnbench.models.distributions import Classes, NormalMixture
from pfnbench.priors.base import Batch
from pfnbench.training.objective import table_losses


def normal(mean, std):
    return NormalMixture(*(torch.full((1, 4, 1, 1), value) for value in (0.0, mean, std)))


def batch(targets, classes=0):
    return Batch.split(torch.zeros(1, 6, 1), torch.tensor([0.0, 1.0, *targets]).reshape(1, 6, 1), 2, classes)


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_the_loss_blends_the_likelihood_with_the_log_of_the_error(share):
    likelihood, log_error = 0.5 * math.log(2 * math.pi * 4) + 1 / 8, 0.5 * math.log(1 + 1e-4 * 0.5)
    loss = table_losses(normal(0.0, 2.0), batch([1, -1, 1, -1]), share)
    assert loss.item() == pytest.approx((1 - share) * likelihood + share * log_error, abs=1e-6)
    coin = table_losses(Classes(torch.zeros(1, 4, 2)), batch([0, 1, 1, 0], classes=2), share)
    assert coin.item() == pytest.approx((1 - share) * math.log(2) + share * 0.5 * math.log(math.log(2) + 0.05))


@pytest.mark.parametrize("targets", [[0, 0, 0, 1], [1, 1, 1, 1]])
def test_shocking_queries_count_only_logarithmically(targets):
    sharp, sharper = (table_losses(normal(0.0, std), batch(targets), 0).item() for std in (1e-2, 1e-3))
    assert sharper - sharp < math.log(100) + 0.1


def test_a_tables_limit_on_shocks_follows_its_own_median_not_its_batchs():
    # Every query of the first table loses 30 nats. One of the second does, and its others lose nothing.
    logits = torch.tensor([[30.0] * 4, [30, -30, -30, -30], [-30] * 4])[..., None] * torch.tensor([0.0, 1.0])
    tables = Batch.split(torch.zeros(3, 6, 1), torch.zeros(3, 6, 1), 2, classes=2)
    expected = [30, (10 + math.log(21)) / 4, 0]
    assert table_losses(Classes(logits), tables, 0).tolist() == pytest.approx(expected, abs=1e-5)
