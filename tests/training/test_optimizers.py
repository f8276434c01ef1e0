import copy

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from pfnbench.training.optimizers import AdamW, Muon, orthogonalise

SHAPES = [(16, 40), (40, 16), (16, 40), (20, 20), (4, 40), (40,)]


def weights(shapes=SHAPES):
    generator = torch.Generator().manual_seed(0)
    return [nn.Parameter(torch.randn(shape, generator=generator, dtype=torch.float64)) for shape in shapes]


def give_gradients(parameters, seed):
    generator = torch.Generator().manual_seed(seed)
    for parameter in parameters:
        parameter.grad = torch.randn(parameter.shape, generator=generator, dtype=parameter.dtype)
    return [parameter.grad.clone() for parameter in parameters]


def by_singular_values(matrix):
    """Newton-Schulz steps keep the singular vectors, and put each singular value through a polynomial."""
    left, values, right = torch.linalg.svd(matrix / matrix.norm(), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return left * values @ right


def test_every_singular_value_ends_near_one():
    values = torch.linalg.svdvals(orthogonalise(torch.randn(3, 40, 20, generator=torch.Generator().manual_seed(0))))
    assert 0.6 < values.min() < values.max() < 1.3


def test_muon_takes_orthogonalised_nesterov_steps_on_matrices_and_adamws_on_the_rest():
    ours, rest = weights(), weights()[4:]
    matrices, velocities = [matrix.detach().clone() for matrix in ours[:4]], [0.0] * 4
    muon, adam = Muon(ours, 0.1, 0.5), torch.optim.AdamW(rest, 0.1, (0.9, 0.99), weight_decay=0.5)
    for step in range(3):
        gradients = give_gradients(ours, step)
        rest[0].grad, rest[1].grad = gradients[4:]
        muon.step()
        adam.step()
        for index, gradient in enumerate(gradients[:4]):
            velocities[index] = 0.95 * velocities[index] + 0.05 * gradient
            direction = by_singular_values(0.05 * gradient + 0.95 * velocities[index])
            matrices[index] = 0.95 * matrices[index] - 0.1 * 0.2 * max(gradient.shape) ** 0.5 * direction
    torch.testing.assert_close(ours, [*matrices, *rest])


@pytest.mark.parametrize("kind", [AdamW, Muon])
def test_a_skipped_step_leaves_no_trace_also_after_loading_an_unfused_state(kind):
    results = []
    for seeds in ([0, 1], [0, None, 1]):
        parameters = weights()
        optimizer = kind(parameters, 0.1, 0.5)
        for seed in seeds:
            give_gradients(parameters, seed or 0)
            if seed is None:
                stored = copy.deepcopy(optimizer.state_dict())
                stored["param_groups"][0] |= {"fused": None, "foreach": True}
                optimizer.load_state_dict(stored)
                for parameter in parameters:
                    parameter.grad.fill_(torch.nan)
            optimizer.found_inf = torch.tensor(float(seed is None))
            optimizer.step()
        results.append((parameters, optimizer.state_dict()["state"]))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_muons_operations_do_not_grow_with_the_layers():
    class Counter(TorchDispatchMode):
        operations = 0

        def __torch_dispatch__(self, operation, types, arguments=(), named=None):
            self.operations += operation.namespace == "aten" and not operation.is_view
            return operation(*arguments, **named or {})

    counts = []
    for layers in (1, 8):
        parameters = weights(SHAPES * layers)
        optimizer = Muon(parameters, 0.1)
        for step in range(2):
            give_gradients(parameters, step)
            with Counter() as counter:
                optimizer.step()
        counts.append(counter.operations)
    assert 0 < counts[0] == counts[1] < 100
