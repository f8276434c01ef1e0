import pytest
import torch

from pfnbench.models.kernel import gram
from pfnbench.models.kernel.evidence import weigh
from pfnbench.models.kernel.gram import Kernel, Moments, Rows, factorise
from pfnbench.models.kernel.held_out import leave_out
from pfnbench.models.kernel.targets import ClassTargets, RegressionTargets
from pfnbench.priors import Draws, generator_for


@pytest.fixture
def problem():
    draws = Draws(generator_for(0))
    rows = Rows(draws.normal(25, 4).double(), torch.arange(25))
    return (
        rows,
        draws.normal(25).double(),
        (draws.normal(4, 3) - 2).double().requires_grad_(),
        torch.full((5,), -1.0).double(),
    )


def test_evidence_is_the_marginal_likelihoods_gradient_and_true_leave_one_out(problem):
    rows, y, log_weights, log_scalars = problem
    kernel, targets = Kernel.from_logs(log_weights, log_scalars), RegressionTargets(y, warped=False)
    evidence, y = weigh(kernel, rows, targets, y[:0]), targets.columns[:, 0]
    matrix = kernel.parts(rows, rows).total + kernel.noise * torch.eye(25)
    (-12.5 * (y @ torch.linalg.solve(matrix, y)).log() - 0.5 * matrix.logdet()).backward()
    torch.testing.assert_close((evidence.weights[..., 0] - evidence.weights[..., 1]) / 2, log_weights.grad)
    left_out = matrix[0, 1:] @ torch.linalg.solve(matrix[1:, 1:], y[1:])
    assert evidence.held_out_mean[0, 0].item() == pytest.approx(left_out.item())


def test_blocks_give_the_same_matrix(problem, monkeypatch):
    rows, _, log_weights, log_scalars = problem
    kernel = Kernel.from_logs(log_weights, log_scalars)
    monkeypatch.setattr(gram, "BLOCK_ROWS", 7)
    torch.testing.assert_close(kernel.lower_triangle(rows).tril(), kernel.parts(rows, rows).total.tril())


def test_a_labels_reading_matches_the_truncated_normal():
    from scipy.stats import truncnorm

    targets = ClassTargets(torch.tensor([1]), 2, torch.float64)
    targets.revise(Moments(torch.tensor([[-0.6, 0.6]]).double(), torch.tensor([4.0]).double()))
    share = 4 / (4 + targets.extra_noise.item())
    truth = truncnorm(-0.3, float("inf"), 0.6, 2)
    assert 0.6 + share * (targets.columns[0, 1].item() - 0.6) == pytest.approx(truth.mean())
    assert 4 * (1 - share) == pytest.approx(truth.var())


def test_a_failed_solve_recovers_or_raises():
    assert factorise(torch.ones(5, 5), torch.tensor(0.0)).isfinite().all()
    with pytest.raises(FloatingPointError):
        factorise(torch.full((5, 5), torch.nan), torch.tensor(0.0))


def test_leaving_out_a_group_of_copies_matches_solving_without_them(problem):
    rows, y, log_weights, log_scalars = problem
    group = torch.arange(25).clamp(max=22)
    matrix = Kernel.from_logs(log_weights, log_scalars).parts(rows, rows).total[group][:, group].detach()
    noise = torch.linspace(0.1, 1, 25).double()
    factor = torch.linalg.cholesky(matrix + noise.diag())
    found = leave_out(
        factor[20:, 20:], torch.cholesky_solve(y[:, None], factor)[20:], y[20:, None], noise[20:], group[20:] - 20
    )
    weights = torch.linalg.solve((matrix + noise.diag())[:22, :22], matrix[24, :22])
    torch.testing.assert_close(found.mean[-1, 0], weights @ y[:22])
    torch.testing.assert_close(found.variance[-1], matrix[24, 24] - weights @ matrix[24, :22])
