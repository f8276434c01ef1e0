import itertools
import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from support import houses
from torch.nn import functional

from pfnbench import PFNClassifier, PFNRegressor
from pfnbench.models import (
    ATTENTION_RULES,
    BACKBONES,
    Backbone,
    DecoupledValueAttention,
    TwoStreamPFN,
    check_properties,
)
from pfnbench.models.distributions import Classes
from pfnbench.models.two_stream import exchange, ridge
from pfnbench.models.two_stream.features import PRIOR_ROWS, Columns
from pfnbench.priors import Context, generator_for
from pfnbench.priors.gp import GPPrior
from pfnbench.priors.scm import SCMPrior

TINY = {"width": 16, "heads": 2, "depths": (1, 1), "cell_width": 8, "summaries": 2, "slots": 4, "slot_width": 2}
NUMBERS, CLASSES = (
    SCMPrior(rows=(30, 30), features=(5, 7), queries=6, tables=2, missing=1, tiny=0, classification=share)
    for share in (0, 1)
)
DOMAIN = SCMPrior().domain


def tiny(domain=DOMAIN, **settings):
    torch.manual_seed(0)
    return TwoStreamPFN(domain, **TINY | {"ridge_features": 4, "members": 2} | settings).double().eval()


@torch.no_grad()
def answers(model, context, x):
    prediction = model(context, x)
    if isinstance(prediction, Classes):
        return prediction.logits.softmax(-1)
    return torch.cat([prediction.mean, prediction.std], -1)


@pytest.mark.parametrize(
    ("backbone", "attention", "similarity"),
    [
        *itertools.product(["transformer", "cnn", "rnn", "lstm"], ["va", "dva"], ["softmax"]),
        ("transformer", "va", "linear"),
        ("transformer", "dva", "rbf"),
        ("transformer", "residual_dva", "rbf"),
        ("lstm", "dva_feedback", "softmax"),
    ],
)
def test_every_variant_has_gradients_and_keeps_the_promises(backbone, attention, similarity):
    model = tiny(backbone=backbone, attention=attention, similarity=similarity, members=1).float().train()
    for prior in (NUMBERS, CLASSES):
        batch = prior.sample(generator_for(0))
        (-model(batch.context, batch.x_query).log_prob(batch.y_query).mean()).backward()
        check_properties(model, batch)
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)
    assert next(model.network.rule.backbone.parameters()).grad.any()


@pytest.mark.parametrize("attention", ["va", "dva", "residual_dva"])
def test_a_context_encoded_once_gives_what_training_computes_in_one_pass(attention):
    model, batch = tiny(attention=attention, backbone="lstm"), NUMBERS.sample(generator_for(1))
    context, network = batch.context, model.network
    y = (context.y[..., 0] - context.y.mean(1)) / context.y.std(1)
    joint, apart = (network.start(context.x, y, torch.zeros(2), context.categorical) for _ in range(2))
    expected = network(joint, torch.cat([context.x, batch.x_query], 1), 30)[1]
    network(apart, context.x, 30)
    torch.testing.assert_close(vars(network(apart, batch.x_query, 0)[1]), vars(expected))


@pytest.mark.parametrize("prior", [NUMBERS, CLASSES])
@pytest.mark.parametrize(("attention", "backbone"), [("dva", "transformer"), ("dva", "lstm"), ("va", "transformer")])
def test_only_under_va_does_any_query_or_key_depend_on_y(attention, backbone, prior, monkeypatch):
    seen = []

    def recording(attend, queries, keys, *rest, **named):
        seen.append(torch.cat([queries.flatten(), keys.flatten()]))
        return attend(queries, keys, *rest, **named)

    for owner, name in ((functional, "scaled_dot_product_attention"), (exchange, "attend_to_few")):
        monkeypatch.setattr(owner, name, partial(recording, getattr(owner, name)))
    model, batch = tiny(attention=attention, backbone=backbone, members=1), prior.sample(generator_for(0))
    other_y = replace(batch.context, y=batch.context.y[:, :20].repeat(1, 2, 1)[:, 5:35])
    first, second = (answers(model, context, batch.x_query) for context in (batch.context, other_y))
    assert not torch.allclose(first, second)
    # Encoding has four attentions in each of two rounds, and answering two; each ends with the vote.
    assert len(seen) == 2 * (9 + 5)
    unchanged = [torch.equal(one, other) for one, other in zip(seen[:14], seen[14:], strict=True)]
    assert all(unchanged) if attention == "dva" else not any(unchanged)


@pytest.mark.parametrize("attention", ["va", "dva"])
@pytest.mark.parametrize("seed", range(4))
def test_the_columns_order_their_units_and_a_constant_column_change_nothing(attention, seed):
    generator, model = generator_for(seed), tiny(attention=attention)
    batch = replace((NUMBERS, CLASSES)[seed % 2], tables=1).sample(generator)
    x = torch.cat([batch.context.x, batch.x_query], 1).double()
    # A column with the same ranks as another is the hard case for an order that follows from ranks.
    x = torch.cat([x, x[..., :1] ** 3], -1)
    categorical = functional.pad(batch.context.categorical, (0, 1))
    expected = answers(model, replace(batch.context, x=x[:, :30], categorical=categorical), x[:, 30:])

    x, categorical = functional.pad(x, (0, 1), value=7.0), functional.pad(categorical, (0, 1))
    order, (scale, shift) = torch.randperm(x.shape[2], generator=generator), torch.randn(2, x.shape[2]).double()
    x = x.where(categorical[:, None], (x + shift) * (8 * scale).exp())[..., order]
    moved = replace(batch.context, x=x[:, :30], categorical=categorical[:, order])
    torch.testing.assert_close(answers(model, moved, x[:, 30:]), expected, rtol=1e-6, atol=1e-6)


def test_in_a_full_factorial_design_y_orders_the_columns():
    x = torch.cartesian_prod(*[torch.arange(3.0)] * 3)[None].double()
    model, y, order = tiny(), x[..., :1] * 3 + x[..., 1:2] ** 2, [2, 0, 1]
    expected = answers(model, Context(x, y), x)
    torch.testing.assert_close(answers(model, Context(x[..., order], y), x[..., order]), expected)


def test_outputs_are_independent_and_follow_their_units():
    batch = GPPrior(features=3, rows=20, queries=4, tables=2, outputs=2).sample(generator_for(0))
    model = tiny(GPPrior().domain)
    both = model(batch.context, batch.x_query)
    alone = model(replace(batch.context, y=1e9 * batch.context.y[..., 1:] + 5), batch.x_query)
    torch.testing.assert_close((alone.mean - 5, alone.std), (1e9 * both.mean[..., 1:], 1e9 * both.std[..., 1:]))


def test_a_cells_target_means_are_those_of_the_other_rows_in_its_windows():
    generator, rows = generator_for(0), 40
    x = torch.randint(25, (rows + 10,), generator=generator).double()
    x[::9] = torch.nan
    y = torch.randn(rows, generator=generator).double()
    columns = Columns.fit(x[None, None, :rows], torch.tensor([[False]]), y[None, :, None])
    same, near, _ = columns.describe(x[None, None], y[None, :, None])[1]
    known, reach = x[:rows].nan_to_num(torch.inf), 1 + round(0.7 * rows**0.5)
    for row, value in enumerate(x.nan_to_num(torch.inf)):
        others = torch.arange(rows) != row
        # A value is near if it and all values between the two, the cell's own apart, fill at most `reach` rows.
        between = [((known >= min(one, value)) & (known <= max(one, value)) & (known != value)).sum() for one in known]
        is_near = (torch.stack(between) <= reach) & (known.isinf() == value.isinf())
        for means, inside in ((same, others & (known == value)), (near, others & is_near)):
            assert means[0, 0, row, 0].item() == pytest.approx((y[inside].sum() / (inside.sum() + PRIOR_ROWS)).item())


def test_the_ridge_layer_gives_the_predictions_of_fits_that_leave_each_row_out():
    features, targets = 3 * torch.randn(1, 15, 4, generator=generator_for(0)).double(), torch.randn(1, 12, 2).double()
    fit = ridge.solve(features[:, :12], targets)
    prediction, residual, leverage = (part[0].numpy() for part in ridge.held_out(features, targets, *fit))
    x, y = features[0].numpy(), targets[0].numpy()
    for row in range(15):
        others = np.setdiff1d(np.arange(12), [row])
        expected = Ridge(ridge.PENALTY, fit_intercept=False).fit(x[others], y[others]).predict(x[[row]])[0]
        np.testing.assert_allclose(prediction[row], expected, atol=1e-3)
        np.testing.assert_allclose(residual[row], y[row] - expected if row < 12 else 0, atol=1e-3)
        gram = x[others].T @ x[others] + ridge.PENALTY * np.eye(4)
        np.testing.assert_allclose(leverage[row], x[row] @ np.linalg.solve(gram, x[row]), rtol=1e-3)


def test_untrained_it_already_fits_a_linear_function_of_more_columns_than_it_has_slots():
    x = torch.randn(1, 500, 30, generator=generator_for(0)).double()
    y = x.sum(-1, keepdim=True) / 30**0.5
    prediction = tiny()(Context(x[:, :400], y[:, :400]), x[:, 400:])
    assert (prediction.mean - y[:, 400:]).square().mean() < 0.15
    assert prediction.std.mean() < 0.5


def test_a_columns_importance_is_its_t_statistic_beside_the_others():
    x = 30 * torch.randn(1, 200, 3, generator=generator_for(0)).double()
    x[..., 1] += x[..., 0]  # related to y, but only through the first column
    y, noise = x[..., :1] / 30 + torch.randn(1, 200, 1, generator=generator_for(1)), torch.ones(1, 1, 1)
    found = ridge.importance(ridge.RidgeFit(None, None, None, *ridge.solve(x, y), noise), x)[0, :, 1]
    errors = [np.linalg.lstsq(np.delete(x[0].numpy(), left, 1), y[0].numpy())[1][0] for left in ([], 0, 1, 2)]
    np.testing.assert_allclose((2 * found).expm1(), np.array(errors[1:]) - errors[0], rtol=0.01, atol=0.02)


def test_a_users_backbone_and_rule_run_in_every_row_layer(monkeypatch):
    calls = []

    class Halving(Backbone):
        def __init__(self, width, layers, share: float = 0.5):
            super().__init__()
            self.share = share

        def forward(self, layer, stream, read, memory):
            calls.append((layer, self.share))
            return stream + self.share * read, None

    class Counting(DecoupledValueAttention):
        def attend(self, queries, keys, values):
            calls.append("read")
            return super().attend(queries, keys, values)

    monkeypatch.setitem(BACKBONES._factories, "halving", Halving)
    monkeypatch.setitem(ATTENTION_RULES._factories, "counting", Counting)
    batch = NUMBERS.sample(generator_for(0))
    tiny(backbone="halving", attention="counting", share=0.25).train()(batch.context, batch.x_query)
    assert calls == ["read", (0, 0.25), (0, 0.25), "read", (1, 0.25), (1, 0.25), "read"]


@pytest.mark.filterwarnings("ignore:Column 'town'")
def test_the_estimators_take_messy_and_wide_tables():
    model, (x, y) = tiny().float(), houses(40)
    x.loc[::5, "area"], x["empty"], x["same"] = np.nan, np.nan, 1.0
    x.loc[1, "area"] = 1e300
    queries = x.assign(town=x["town"].replace("Bree", "never seen"))
    regressor = PFNRegressor(model).fit(x, y)
    low, high = regressor.predict_quantiles(queries, [0.1, 0.9]).T
    assert (low < high).all()
    np.testing.assert_allclose(pickle.loads(pickle.dumps(regressor)).predict(queries), regressor.predict(queries))
    np.testing.assert_allclose(PFNRegressor(model).fit(x[:2], [3.0, 3.0]).predict(x), 3.0)
    np.testing.assert_allclose(PFNRegressor(model).fit(x[["same"]], y).predict(x[["same"]]), y.mean(), atol=y.std())

    wide = np.random.default_rng(0).normal(size=(20, 2000))
    np.testing.assert_allclose(PFNClassifier(model).fit(wide, np.arange(20) % 10).predict_proba(wide[:2]).sum(1), 1)
    with pytest.raises(ValueError, match="limit of 10"):
        PFNClassifier(model).fit(wide[:, :3], np.arange(20) % 11)
