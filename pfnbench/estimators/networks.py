"""Each estimator's own copy of its network."""

import copy
from functools import cache
from pathlib import Path
from typing import TypeVar

from torch import nn

from pfnbench.models import PFN, load_model
from pfnbench.models.storage import shipped_models

Module = TypeVar("Module", bound=nn.Module)


@cache
def _shipped_network(name: str) -> PFN:
    network = load_model(name)
    return network.to(network.inference_dtype)


def _clone(module: Module) -> Module:
    """Loading or deep-copying a network would be a tenth of a small table's fit. This copies only its containers and
    weights, which is all that a shipped network holds."""
    twin = object.__new__(type(module))
    vars(twin).update(
        {name: value.copy() if isinstance(value, dict | set) else value for name, value in vars(module).items()}
    )
    for name, parameter in module.named_parameters(recurse=False):
        twin.register_parameter(name, nn.Parameter(parameter.detach().clone()))
    for name, child in module.named_children():
        twin.add_module(name, _clone(child))
    return twin


def own_network(model: str | Path | PFN) -> PFN:
    """In evaluation mode, and in the precision that it predicts in."""
    if model in shipped_models():
        return _clone(_shipped_network(model))
    network = copy.deepcopy(model).eval() if isinstance(model, PFN) else load_model(model)
    return network.to(network.inference_dtype)
