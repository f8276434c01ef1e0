"""Kernel PFNs of format version 1, as today's network.

Today's has further inputs, channel kinds and outputs. Each gets a slice of zeros, or for a kind of channel a copy of
the nearest older kind, so that the stored weights mean what they meant.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from pfnbench.models.kernel.channels import Kind

# The values that the first release used without storing them.
FORMAT_1_SETTINGS: dict[str, Any] = {"round_ratio": 0.8}
# For each grown layer, where its new inputs go: counted back from its last input of version 1.
NEW_INPUTS = {
    "refiner.table_start.0.weight": [0],
    "refiner.table_update.0.weight": [9, 9, 9],
    "class_head.query.0.weight": [16],
    "regression_head.query.0.weight": [35, 16, 16, 16],
}
NEW_OUTPUTS = ("regression_head.query.2.2.weight", "regression_head.query.2.2.bias")
BY_KIND = ("refiner.kind.weight", "refiner.starting_weights")
NEAREST_OLDER_KIND = {Kind.FAR: Kind.LINEAR, Kind.RARE_LEVEL: Kind.LEVEL, Kind.UNKNOWN: Kind.MISSING}


def grow(name: str, tensor: Tensor) -> Tensor:
    """The parameter `name` of version 1, or an optimiser's running average of it, in today's shape."""
    if name in BY_KIND:
        return tensor[[NEAREST_OLDER_KIND.get(kind, kind) for kind in Kind]]
    if name in NEW_OUTPUTS:
        return torch.cat([tensor, torch.zeros_like(tensor[:1])])
    for from_end in NEW_INPUTS.get(name, ()):
        place = tensor.shape[1] - from_end
        tensor = torch.cat([tensor[:, :place], torch.zeros_like(tensor[:, :1]), tensor[:, place:]], 1)
    return tensor


def migrate_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: grow(name, tensor) for name, tensor in weights.items()}


def migrate_checkpoint(checkpoint: Mapping[str, Any], parameters: Sequence[str]) -> dict[str, Any]:
    """New entries for a training checkpoint. `parameters` are the network's names, in the optimiser's order."""
    (optimizer,) = checkpoint["optimizer_states"]
    averages = {
        index: {key: grow(parameters[index], value) if value.ndim else value for key, value in state.items()}
        for index, state in optimizer["state"].items()
    }
    weights = {name: grow(name.removeprefix("model."), value) for name, value in checkpoint["state_dict"].items()}
    return {"state_dict": weights, "optimizer_states": [optimizer | {"state": averages}]}
