import pytest
import torch

from pfnbench.models.kernel import algebra, gram, symmetric
from pfnbench.models.kernel.algebra import factorise
from pfnbench.models.kernel.evidence import weigh
from pfnbench.models.kernel.fences import error_fences, without_errors
from pfnbench.models.kernel.gram import Kernel, Moments, Rows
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


def whole(kernel, rows):
    return kernel.parts(kernel.place(rows), kernel.place(rows)).total


@pytest.mark.parametrize("strip_rows", [6, 100])
def test_evidence_is_the_marginal_likelihoods_gradient_and_true_leave_one_out(problem, monkeypatch, strip_rows):
    monkeypatch.setattr(symmetric, "STRIP_ROWS", strip_rows)
    rows, y, log_weights, log_scalars = problem
    copied = torch.arange(25) % 22
    rows = Rows(rows.channels[copied], copied)
    log_scalars.requires_grad_()
    kernel, targets = Kernel.from_logs(log_weights, log_scalars), RegressionTargets(y, warped=False)
    evidence, y = weigh(kernel, rows, targets, y[:0]), targets.columns[:, 0]
    matrix = whole(kernel, rows) + kernel.noise * torch.eye(25)
    (-12.5 * (y @ torch.linalg.solve(matrix, y)).log() - 0.5 * matrix.logdet()).backward()
    torch.testing.assert_close((evidence.weights[..., 0] - evidence.weights[..., 1]) / 2, log_weights.grad)
    by_scalar = (evidence.scalars[:, 0] - evidence.scalars[:, 1]) / 2
    torch.testing.assert_close(by_scalar, log_scalars.grad[:4], rtol=1e-3, atol=1e-3)  # the noise has a small floor
    left_out = matrix[0, 1:] @ torch.linalg.solve(matrix[1:, 1:], y[1:])
    assert evidence.held_out.mean[0, 0].item() == pytest.approx(left_out.item())


def test_strips_give_the_same_matrix_products_and_gradient(problem, monkeypatch):
    monkeypatch.setattr(symmetric, "STRIP_ROWS", 6)
    monkeypatch.setattr(gram, "TILE_COLUMNS", 7)
    rows, _, log_weights, log_scalars = problem
    with torch.no_grad():
        kernel = Kernel.from_logs(log_weights, log_scalars)
        matrix = whole(kernel, rows)
        torch.testing.assert_close(kernel.lower_triangle(kernel.place(rows)).tril(), matrix.tril())
    pieces = symmetric.Symmetric([matrix[place] for place in symmetric.strips(25)])
    torch.testing.assert_close(pieces @ rows.channels, matrix @ rows.channels)

    def factor(log_weights):
        kernel = Kernel.from_logs(log_weights, log_scalars)
        return factorise(lambda: kernel.lower_triangle(kernel.place(rows)), kernel.noise)[0]

    assert torch.autograd.gradcheck(factor, log_weights, fast_mode=True)


def test_a_labels_reading_matches_the_truncated_normal():
    from scipy.stats import truncnorm

    targets = ClassTargets(torch.tensor([1]), 2, torch.float64)
    targets.revise(Moments(torch.tensor([[-0.6, 0.6]]).double(), torch.tensor([4.0]).double()))
    share = 4 / (4 + targets.extra_noise.item())
    truth = truncnorm(-0.3, float("inf"), 0.6, 2)
    assert 0.6 + share * (targets.columns[0, 1].item() - 0.6) == pytest.approx(truth.mean())
    assert 4 * (1 - share) == pytest.approx(truth.var())


@pytest.mark.parametrize("size", [5, 40])
@torch.no_grad()
def test_a_failed_solve_recovers_or_raises(monkeypatch, size):
    monkeypatch.setattr(algebra, "PANEL_COLUMNS", 4)
    factor, jitter = factorise(lambda: torch.ones(size, size), torch.tensor(0.0))
    assert 0 < jitter < 1e-3
    torch.testing.assert_close(factor @ factor.T, 1 + jitter * torch.eye(size), atol=5e-7, rtol=0)
    with pytest.raises(FloatingPointError):
        factorise(lambda: torch.full((size, size), torch.nan), torch.tensor(0.0))


@pytest.mark.parametrize("size", [400, 430])
@torch.no_grad()
def test_panels_give_lapacks_factor_from_the_lower_triangle_alone(monkeypatch, size):
    monkeypatch.setattr(algebra, "PANEL_COLUMNS", 50)
    monkeypatch.setattr(algebra, "FEWEST_MULTIPLICATIONS", 1e6)
    root = Draws(generator_for(size)).normal(size, 30)
    matrix = root @ root.T / 30 + torch.eye(size)
    factor, failed = algebra.cholesky_by_panels(matrix + torch.full_like(matrix, torch.nan).triu(1))
    assert not failed
    torch.testing.assert_close(factor, torch.linalg.cholesky(matrix))


def test_leaving_out_a_group_of_copies_matches_solving_without_them(problem):
    rows, y, log_weights, log_scalars = problem
    group = torch.arange(25).clamp(max=22)
    matrix = whole(Kernel.from_logs(log_weights, log_scalars), rows)[group][:, group].detach()
    noise = torch.linspace(0.1, 1, 25).double()
    factor = torch.linalg.cholesky(matrix + noise.diag())
    alone, found = leave_out(
        factor[20:, 20:], torch.cholesky_solve(y[:, None], factor)[20:], y[20:, None], noise[20:], group[20:] - 20
    )
    for moments, row, others in ((found, 24, range(22)), (alone, 24, range(24)), (found, 20, {*range(25)} - {20})):
        kept = sorted(others)
        weights = torch.linalg.solve((matrix + noise.diag())[kept][:, kept], matrix[row, kept])
        torch.testing.assert_close(moments.mean[row - 20, 0], weights @ y[kept])
        torch.testing.assert_close(moments.variance[row - 20], matrix[row, row] - weights @ matrix[row, kept])


@pytest.mark.parametrize("seed", range(5))
def test_heavy_tails_are_not_errors_but_scattered_far_cells_are(seed):
    draws, categorical = Draws(generator_for(seed)), torch.tensor([False] * 5 + [True])
    normal = draws.normal(1000, 6).double()
    for tailed in (normal, normal.exp(), (2 * normal).exp(), normal / draws.normal(1000, 6)):
        assert error_fences(tailed, categorical) is None

    hit = draws.unit(1000, 6) < 0.02
    hit[:, 0] = False
    damaged = torch.where(hit, normal + 100, normal)
    fences = error_fences(damaged, categorical)
    assert torch.equal(without_errors(damaged, fences).isnan(), hit & ~categorical)
    assert without_errors(damaged[:1] + 1e6, fences).isnan().tolist() == [[False, True, True, True, True, False]]
