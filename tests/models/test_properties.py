import itertools
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from pfnbench import models
from pfnbench.models import KernelPFN, RowPFN, TabPFN, check_properties, load_model
from pfnbench.models.distributions import NormalMixture
from pfnbench.models.rows.solver import refine_values
from pfnbench.models.storage import shipped_models
from pfnbench.priors import generator_for
from pfnbench.priors.gp import GPPrior
from pfnbench.priors.scm import SCMPrior

GP = GPPrior(features=3, rows=20, queries=6, tables=2, outputs=2)
TABLES = [
    SCMPrior(rows=(30, 30), features=(4, 8), queries=6, tables=2, missing=1, tiny=0, classification=share)
    for share in (0, 1)
]
LOW_RANK = {"attention": "residual_dva", "similarity": "rbf", "solver_heads": 2, "low_rank": True}
VARIANTS = list(
    itertools.product(
        ["transformer", "cnn", "rnn", "lstm"], ["va", "dva", "residual_dva"], ["softmax", "linear", "rbf"]
    )
)


def learns_and_keeps_the_promises(model, prior):
    batch = prior.sample(generator_for(0))
    (-model(batch.context, batch.x_query).log_prob(batch.y_query).mean()).backward()
    gradient = torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None])
    assert gradient.isfinite().all()
    assert gradient.any()
    check_properties(model, batch)


@pytest.mark.parametrize(("backbone", "attention", "similarity"), VARIANTS)
def test_row_variants(backbone, attention, similarity):
    torch.manual_seed(0)
    for prior in (GP, *TABLES):
        learns_and_keeps_the_promises(RowPFN(prior.domain, backbone, attention, similarity, width=16, layers=2), prior)


@pytest.mark.parametrize(
    "build",
    [
        KernelPFN,
        TabPFN,
        partial(TabPFN, attention="dva"),
        partial(RowPFN, head="bars"),
        partial(RowPFN, attention="dva_feedback", backbone="lstm"),
        partial(RowPFN, attention="dva_query_feedback"),
        partial(RowPFN, **LOW_RANK),
        partial(RowPFN, head="bars", **LOW_RANK),
    ],
)
@pytest.mark.parametrize("prior", [GP, *TABLES])
def test_other_models(build, prior):
    torch.manual_seed(0)
    learns_and_keeps_the_promises(build(prior.domain), prior)


@pytest.mark.parametrize("name", shipped_models())
def test_shipped_models(name):
    model = load_model(name)
    check_properties(
        model, (TABLES[1] if model.domain.max_classes else GPPrior(features=64, tables=1)).sample(generator_for(0))
    )


def test_the_kernel_pfn_ignores_row_order_when_it_reads_only_a_sample():
    model = load_model("kernel")
    model.refine_rows = 160
    models.check_context_order(model, GPPrior(features=3, rows=400, tables=1).sample(generator_for(0)), tolerance=1e-9)


@pytest.mark.parametrize(
    ("check", "mean"),
    [
        (models.check_context_order, lambda context, x: x[..., :1] + context.y[:, :1, :1]),
        (models.check_queries_independent, lambda context, x: x[..., :1] - x.mean()),
        (models.check_depends_on_query, lambda context, x: 0 * x[..., :1]),
    ],
)
def test_each_check_catches_a_broken_model(check, mean):
    class Broken(models.PFN):
        def encode(self, context):
            return context

        def answer(self, state, x):
            means = mean(state, x)[..., None]
            return NormalMixture(0 * means, means, torch.ones_like(means))

    with pytest.raises(AssertionError):
        check(Broken(GP.domain), GP.sample(generator_for(0)))


@pytest.mark.parametrize("attention", ["va", "dva", "residual_dva"])
def test_linear_attention_is_linear_in_rows(attention):
    def operations(rows):
        batch = GPPrior(rows=rows, queries=rows, tables=1).sample(generator_for(0))
        own = {"solver_steps": 1} if attention == "residual_dva" else {}
        model = RowPFN(GPPrior().domain, attention=attention, similarity="linear", width=8, **own)
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            model(batch.context, batch.x_query)
        return counter.get_total_flops()

    assert operations(400) == pytest.approx(4 * operations(100), rel=0.02)


@pytest.mark.parametrize("attention", ["dva", "residual_dva"])
def test_outputs_share_attention_and_stay_independent(attention):
    model, batch = RowPFN(GP.domain, attention=attention).double(), GP.sample(generator_for(0))
    name = "attend" if attention == "dva" else "_weights"
    original, shapes = getattr(model.rule.similarity, name), []
    setattr(
        model.rule.similarity, name, lambda queries, *rest: shapes.append(queries.shape) or original(queries, *rest)
    )
    both = model(batch.context, batch.x_query).mean
    calls = len(shapes)
    alone = model(replace(batch.context, y=batch.context.y[..., 1:]), batch.x_query).mean
    assert shapes[:calls] == shapes[calls:]
    torch.testing.assert_close(both[..., 1:], alone, atol=1e-6, rtol=0)


@pytest.mark.parametrize("prior", [GP, *TABLES])
def test_a_dva_read_is_multi_head_attention_over_the_y_embedding(prior):
    batch = prior.sample(generator_for(0))
    model = RowPFN(prior.domain, width=16, layers=1, heads=2).double()
    rule, (layer,), encoded = model.rule, model.rule.layers, model.encode(batch.context)
    x, queries = (model.inputs(encoded.scaling, rows) for rows in (batch.context.x, batch.x_query))
    codes = rule.target_codes(encoded.scaling.targets(batch.context.y).double(), batch.context.classes)[:, :, -1]
    values = rule.embed_y(torch.nn.functional.pad(codes, (0, rule.embed_y.in_features - codes.shape[-1])))

    reference = torch.nn.MultiheadAttention(16, 2, batch_first=True).double()
    projections = (layer.to_query, layer.to_key, layer.to_value)
    reference.in_proj_weight.data = torch.cat([part.weight for part in projections])
    reference.in_proj_bias.data = torch.cat([part.bias for part in projections])
    reference.out_proj.load_state_dict(layer.to_output.state_dict())
    read = reference(layer.norm(rule.embed_x(queries)), layer.norm(rule.embed_x(x)), values)[0]
    expected = read + 0.3 * rule.norm(rule._x_streams(queries, 2)[-1])
    torch.testing.assert_close(rule.read(encoded.state, queries).features[:, :, -1], expected)


@pytest.mark.parametrize(
    ("attention", "queries_see_y", "keys_see_y"),
    [("dva", False, False), ("dva_query_feedback", True, False), ("dva_feedback", True, True)],
)
def test_the_readings_of_dva_differ_in_what_the_second_layer_sees_of_y(attention, queries_see_y, keys_see_y):
    model, batch, reads = RowPFN(GP.domain, attention=attention, layers=2), GP.sample(generator_for(0)), []
    states = [model.encode(replace(batch.context, y=sign * batch.context.y)) for sign in (1, -1)]
    attend = model.rule.attend
    model.rule.attend = lambda *parts: reads.append(parts) or attend(*parts)
    for state in states:
        model.answer(state, batch.x_query)
    changed = [
        [not torch.equal(*pair) for pair in zip(reads[layer], reads[2 + layer], strict=True)] for layer in (0, 1)
    ]
    assert changed == [[False, False, True], [queries_see_y, keys_see_y, True]]


def test_the_value_stream_converges_to_the_solve():
    generator = generator_for(0)
    x, y = torch.rand(50, 3, generator=generator).double(), torch.randn(50, 2, generator=generator).double()
    weights = (-torch.cdist(x, x).square()).exp()
    values = refine_values(weights.matmul, torch.tensor(0.01), y, 64)
    torch.testing.assert_close(values, torch.linalg.solve(weights + 0.01 * torch.eye(50), y), atol=1e-3, rtol=0)
