import pytest
import torch

from pfnbench.models import RowPFN
from pfnbench.models.rows.low_rank import LowRank
from pfnbench.models.rows.solver import refine_values
from pfnbench.priors import generator_for
from pfnbench.priors.gp import GPPrior

NOISE = torch.tensor(1e-8, dtype=torch.float64)


def flat_inputs(rows, seed):
    return 0.01 * torch.randn(rows, 40, generator=generator_for(seed)).double()


def rbf(left, right):
    return (-torch.cdist(left, right).square() / 2).exp()


@pytest.mark.parametrize("rows", [25, 100])
def test_preconditioning_reaches_the_solve_in_far_fewer_steps(rows):
    x, queries = flat_inputs(rows, 0), flat_inputs(20, 1)
    y, weights = torch.stack([x.sum(1).sin(), (30 * x[:, 0]).exp()], 1), rbf(x, x)
    exact = rbf(queries, x) @ torch.linalg.solve(weights + NOISE * torch.eye(rows), y)
    fast = refine_values(weights.matmul, NOISE, y, 8, LowRank.of(x, NOISE).solve)
    plain = refine_values(weights.matmul, NOISE, y, 8)
    errors = [(rbf(queries, x) @ values - exact).abs().max() for values in (fast, plain)]
    assert errors[0] < 1e-4
    assert errors[0] < errors[1] / 30


@pytest.mark.parametrize("rows", [25, 100])
def test_the_variance_is_near_the_exact_gps_with_more_or_fewer_rows_than_inputs(rows):
    x, queries = flat_inputs(rows, 0), flat_inputs(20, 1)
    cross = rbf(x, queries)
    exact = 1 + NOISE - (cross * torch.linalg.solve(rbf(x, x) + NOISE * torch.eye(rows), cross)).sum(0)
    torch.testing.assert_close(sum(LowRank.of(x, NOISE).variance(queries))[:, 0], exact, rtol=0.3, atol=0)


def test_only_the_rbf_similarity_has_a_low_rank_form():
    with pytest.raises(ValueError, match="similarity=rbf"):
        RowPFN(GPPrior().domain, attention="residual_dva", low_rank=True)
