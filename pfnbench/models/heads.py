"""The head that the row PFNs share."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pfnbench.models.base import mlp
from pfnbench.models.distributions import Bars, Classes, Density, NormalBars, Rescaled


@dataclass(frozen=True)
class Readout:
    """What an attention rule knows of each query.

    A rule that makes its own estimate passes it as `location` (one column an output, or a class) and `log_scale`,
    both [tables, queries, outputs]. `features` is [tables, queries, outputs, width].

    Example:
        Readout(tokens[:, :, None], location=estimate)
    """

    features: Tensor  # [tables, queries, outputs, width]; the same for all queries if that dimension is 1
    location: Tensor | None = None
    log_scale: Tensor | None = None


class RowHead(nn.Module):
    """`bars` has fixed buckets. `adaptive` places them by a predicted location and scale, so their width does not
    cap precision."""

    def __init__(self, kind: str, width: int, buckets: int, max_classes: int, hidden: int) -> None:
        super().__init__()
        if kind not in ("adaptive", "bars"):
            raise ValueError(f"Unknown head {kind!r}; choose from adaptive, bars.")
        self.kind = kind
        self.placement = mlp(width, hidden, 2, 0.1)
        self.buckets: Any = mlp(width + 1, hidden, buckets, 0.1)
        self.classes = mlp(width, hidden, max_classes + 1, 0.1) if max_classes else None

    def classify(self, readout: Readout, classes: int) -> Classes:
        assert self.classes is not None
        outputs = self.classes(readout.features.mean(2))
        logits = outputs[..., 1 : classes + 1]
        if readout.location is not None:
            logits = logits + readout.location * (outputs[..., :1] + 1).exp()
        return Classes(logits)

    def regress(self, readout: Readout) -> Density:
        location, log_scale = self.placement(readout.features).unbind(-1)
        if readout.log_scale is not None:
            log_scale = log_scale + readout.log_scale
        scale = log_scale.clamp(-16, 5).exp()
        if readout.location is not None:
            location = readout.location + location * scale
        if self.kind == "bars":
            features = readout.features.expand(*location.shape, -1)
            return Bars(self.buckets(torch.cat([features, location[..., None]], -1)))
        # The input that `bars` gives the location is zero here; leaving it out saves copying the features.
        first = self.buckets[0]
        logits = self.buckets[1:](nn.functional.linear(readout.features, first.weight[:, :-1], first.bias))
        return Rescaled(NormalBars(logits), location, scale)
