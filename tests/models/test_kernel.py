"""The kernel PFN's parts, against autograd, dense solves and closed forms."""

from dataclasses import replace

import pytest
import torch
from scipy.stats import truncnorm

from pfnbench.models.kernel import algebra, gram, symmetric
from pfnbench.models.kernel.algebra import factorise, inverted, matrix_power, whitened, whitening
from pfnbench.models.kernel.blocks import cut_into_blocks, neighbourhoods
from pfnbench.models.kernel.evidence import weigh
from pfnbench.models.kernel.far_cells import FarCells
from pfnbench.models.kernel.gram import Kernel, Moments
from pfnbench.models.kernel.held_out import leave_out
from pfnbench.models.kernel.rows import Rows
from pfnbench.models.kernel.table import Table
from pfnbench.models.kernel.targets import ClassTargets, RegressionTargets
from pfnbench.priors import Draws, generator_for


@pytest.fixture
def problem():
    """Four dense channels, and two of codes in which a fifth of the rows have none."""
    draws = Draws(generator_for(0))
    codes = draws.integers(5, 25, 2)
    rows = Rows(draws.normal(25, 4).double(), codes * torch.tensor([1, 10]), torch.arange(25), torch.arange(25))
    return (
        rows,
        draws.normal(25).double(),
        (draws.normal(6, 3) - 2).double().requires_grad_(),
        torch.full((5,), -1.0).double(),
    )


def whole(kernel, rows):
    return kernel.parts(kernel.place(rows), kernel.place(rows)).total


def test_codes_act_as_one_hot_channels_that_share_a_weight(problem):
    rows, _, log_weights, log_scalars = problem
    one_hot = [rows.codes[:, place, None] == unit * torch.arange(1, 5) for place, unit in enumerate((1, 10))]
    spelt_out = replace(rows, dense=torch.cat([rows.dense, *one_hot], 1), codes=rows.codes[:, :0])
    repeated = log_weights.repeat_interleave(torch.tensor([1, 1, 1, 1, 4, 4]), 0)
    torch.testing.assert_close(
        whole(Kernel.from_logs(log_weights, log_scalars), rows),
        whole(Kernel.from_logs(repeated, log_scalars), spelt_out),
    )


@pytest.mark.parametrize(("strip_rows", "block_rows"), [(6, 25), (100, 25), (4, 9)])
def test_evidence_is_the_marginal_likelihoods_gradient_and_true_leave_one_out(
    problem, monkeypatch, strip_rows, block_rows
):
    monkeypatch.setattr(symmetric, "STRIP_ROWS", strip_rows)
    rows, y, log_weights, log_scalars = problem
    rows = rows[torch.arange(25) % 22]
    rows = replace(rows, key=rows.key % 20)  # two more copies, which differ in an id
    log_scalars.requires_grad_()
    kernel, targets = Kernel.from_logs(log_weights, log_scalars), RegressionTargets.of(y, warped=False)
    evidence, y = weigh(kernel, rows, 25, targets, torch.ones(25), block_rows, None), targets.columns[:, 0]

    same_block = torch.zeros(25, 25)
    for block in cut_into_blocks(kernel, rows, -(-25 // block_rows)):
        same_block[block[:, None], block] = 1
    matrix = whole(kernel, rows) * same_block + kernel.noise * torch.eye(25)
    (-12.5 * (y @ torch.linalg.solve(matrix, y)).log() - 0.5 * matrix.logdet()).backward()
    torch.testing.assert_close(-evidence.gradients.weights.diff()[..., 0] / 2, log_weights.grad)
    by_scalar = -evidence.gradients.scalars.diff()[:, 0] / 2
    torch.testing.assert_close(by_scalar, log_scalars.grad[:4], rtol=1e-3, atol=1e-3)  # the noise has a small floor
    left_out = matrix[0, 1:] @ torch.linalg.solve(matrix[1:, 1:], y[1:])
    assert evidence.held_out.mean[0, 0].item() == pytest.approx(left_out.item())


def test_blocks_hold_every_row_once_and_keep_clusters_whole():
    draws = Draws(generator_for(0))
    cluster = draws.permutation(300) % 3
    places = draws.normal(300, 5) + 30 * cluster[:, None]
    blocks = neighbourhoods(places, places, 3)
    assert torch.cat(blocks).sort().values.tolist() == list(range(300))
    assert [len(cluster[block].unique()) for block in blocks] == [1, 1, 1]


def test_pruning_drops_light_channels_and_hardly_moves_the_kernel():
    draws = Draws(generator_for(0))
    rows = Rows(draws.normal(30, 700), torch.zeros(30, 0).long(), torch.arange(30), torch.arange(30))
    log_weights = torch.where(torch.arange(700) < 10, -3.0, -14.0)[:, None].expand(-1, 3)
    kernel = Kernel.from_logs(log_weights, torch.zeros(5))
    assert (kernel.pruned(rows).weights > 0).sum(1).tolist() == [10, 10, 10]
    assert (whole(kernel.pruned(rows), rows) - whole(kernel, rows)).abs().max() < 0.01 * kernel.noise


def test_strips_give_the_same_matrix_products_and_gradient(problem, monkeypatch):
    monkeypatch.setattr(symmetric, "STRIP_ROWS", 6)
    monkeypatch.setattr(gram, "TILE_COLUMNS", 7)
    rows, _, log_weights, log_scalars = problem
    with torch.no_grad():
        kernel = Kernel.from_logs(log_weights, log_scalars)
        matrix = whole(kernel, rows)
        torch.testing.assert_close(kernel.lower_triangle(kernel.place(rows)).tril(), matrix.tril())
    pieces = symmetric.Symmetric([matrix[place] for place in symmetric.strips(25)])
    torch.testing.assert_close(pieces @ rows.dense, matrix @ rows.dense)

    def factor(log_weights):
        kernel = Kernel.from_logs(log_weights, log_scalars)
        return factorise(lambda: kernel.lower_triangle(kernel.place(rows)), kernel.noise)[0]

    assert torch.autograd.gradcheck(factor, log_weights, fast_mode=True)


def test_a_labels_reading_matches_the_truncated_normal():
    targets = ClassTargets.of(torch.tensor([1]), 2, torch.float64)
    targets = targets.revised(Moments(torch.tensor([[-0.6, 0.6]]).double(), torch.tensor([4.0]).double()))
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
        assert not FarCells(tailed, categorical).errors.any()

    hit = draws.unit(1000, 6) < 0.02
    hit[:, 0] = False
    assert torch.equal(FarCells(torch.where(hit, normal + 100, normal), categorical).errors, hit & ~categorical)


def test_the_chance_of_an_error_rises_smoothly_with_distance_and_with_errors_of_like_size():
    clean = torch.linspace(0, 1, 300).double()[:, None]
    queries, numeric = torch.logspace(-1, 6, 2000).double()[:, None], torch.tensor([False])
    chances = [
        FarCells(torch.cat([clean, torch.full((errors, 1), 8.0)]), numeric).error_probability(queries)[:, 0]
        for errors in (0, 5)
    ]
    for chance in chances:
        assert (chance[queries[:, 0] <= 1] == 0).all()
        assert chance[-1] > 0.999
        assert chance.diff().abs().max() < 0.03
    at_eight = torch.searchsorted(queries[:, 0], 8.0)
    assert chances[0][at_eight] < 0.15
    assert chances[1][at_eight] > 0.99


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("classes", [0, 3])
def test_the_order_of_rows_ignores_units_numbering_and_the_order_given(seed, classes):
    """In a full factorial design every column has the same ranks, so ranks alone could not order the rows."""
    draws, categorical = Draws(generator_for(seed)), torch.tensor([False, False, True])
    x = torch.cartesian_prod(*[torch.arange(5.0).double()] * 3)
    y = draws.integers(classes, 125).double() if classes else draws.normal(125).double()
    rows, columns, name = draws.permutation(125), draws.permutation(3), torch.arange(1.0, 126)
    rewritten = torch.stack([x[:, 0] * 2.54 - 7, x[:, 1].exp(), draws.permutation(5)[x[:, 2].long()]], 1)
    first = Table.arrange(x, y, name, categorical, classes)
    new_y = (y + 1) % 3 if classes else 3 * y + 1
    second = Table.arrange(rewritten[rows][:, columns], new_y[rows], name[rows], categorical[columns], classes)
    torch.testing.assert_close(first.weight, second.weight)
    assert torch.equal(first.columns, columns[second.columns])


def test_an_id_is_told_from_a_measurement():
    draws = Draws(generator_for(0))
    twice, never = torch.arange(200) // 2, torch.zeros(2).bool()
    x, y, unique = draws.normal(200).double(), draws.normal(200).double(), draws.normal(200).double()
    copies = Table.arrange(torch.stack([x[twice], unique], 1), y[twice], torch.ones(200), never, 0)
    assert copies.columns[~copies.descriptive].tolist() == [1]
    repeated_measurements = Table.arrange(torch.stack([x[twice], unique], 1), y, torch.ones(200), never, 0)
    assert repeated_measurements.descriptive.all()


def test_whitening_of_a_wide_table_is_that_of_its_correlations():
    z = Draws(generator_for(0)).normal(20, 50).double()
    torch.testing.assert_close(whitening(z, z.T @ z / 20, 0.1), matrix_power(z.T @ z / 20, -0.5, 0.1))


@pytest.mark.parametrize("classes", [0, 2])
def test_a_number_that_names_a_group_is_also_read_as_a_category(classes):
    draws = Draws(generator_for(0))
    customer, age = draws.integers(400, 3000), draws.integers(300, 3000)
    score = draws.normal(400)[customer] + age / 100 - 1.5 + 0.3 * draws.normal(3000)
    x, y = torch.stack([age, customer], 1).double(), (score > 0 if classes else score).double()
    table = Table.arrange(x, y, torch.ones(3000), torch.zeros(2).bool(), classes)
    assert sorted(table.columns.tolist()) == [0, 1, 1]
    assert table.columns[table.categorical].tolist() == [1]


@pytest.mark.parametrize("size", [1, 128, 333])
def test_an_inverted_factor_whitens_as_a_triangular_solve_does(size):
    rows = torch.randn(size + 5, size, generator=generator_for(size)).double()
    factor = torch.linalg.cholesky(rows.T @ rows)
    expected = torch.linalg.solve_triangular(factor, rows.T, upper=False).T
    torch.testing.assert_close(whitened(rows, inverted(factor)), expected)
