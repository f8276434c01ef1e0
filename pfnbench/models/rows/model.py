"""Row PFNs: one token a row, and any backbone, attention rule and similarity."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pfnbench.models.base import PFN, full_precision
from pfnbench.models.distributions import Predictive, Rescaled
from pfnbench.models.heads import RowHead
from pfnbench.models.registry import ARCHITECTURES, ATTENTION_RULES, BACKBONES, SIMILARITIES
from pfnbench.models.rows.attention import NetworkSettings
from pfnbench.models.scaling import TableScaling
from pfnbench.priors.base import Context, Domain


@dataclass(frozen=True)
class Encoded:
    scaling: TableScaling
    classes: int
    state: Any


class BuiltOnRule(PFN):
    """A model whose settings name an attention rule, a backbone and a similarity, and hold those parts' own."""

    @staticmethod
    def chosen_parts(settings: Mapping[str, Any]) -> list[Callable[..., Any]]:
        """The rule, the backbone and the similarity, each with only its own settings left as parameters."""
        return [
            partial(ATTENTION_RULES[settings["attention"]], None),
            partial(BACKBONES[settings["backbone"]], None, None),
            SIMILARITIES[settings["similarity"]],
        ]

    def build_rule(self, attention: str, network: NetworkSettings, part_settings: Mapping[str, Any]) -> Any:
        """Each of `part_settings` goes to whichever part takes it."""
        names = {"attention": attention, "backbone": network.backbone, "similarity": network.similarity}
        for_rule, for_backbone, for_similarity = (
            {name: value for name, value in part_settings.items() if name in inspect.signature(part).parameters}
            for part in self.chosen_parts(names)
        )
        if unknown := set(part_settings).difference(for_rule, for_backbone, for_similarity):
            raise TypeError(f"None of {', '.join(names.values())} has a setting {unknown.pop()!r}.")
        network = replace(network, backbone_settings=for_backbone, similarity_settings=for_similarity)
        return ATTENTION_RULES[attention](network, **for_rule)


@ARCHITECTURES.register("row")
class RowPFN(BuiltOnRule):
    """A PFN with one token a row, which one network makes from the row's padded values.

    Args:
        domain: The tables that the prior makes.
        backbone, attention, similarity: Registered names.
        width, layers, heads: Of the attention layers.
        head: `adaptive` places its `buckets` by a predicted location and scale; those of `bars` are fixed.
        head_width: Of the head's hidden layers; twice the width by default.
        part_settings: Each goes to whichever of the rule, the backbone and the similarity takes it.

    Example:
        model = RowPFN(prior.domain, backbone="lstm", attention="residual_dva", solver_steps=16)
        distribution = model(batch.context, batch.x_query)  # shaped [tables, queries, outputs]
    """

    max_rows = 10_000
    takes_autocast = True

    def __init__(
        self,
        domain: Domain,
        backbone: str = "transformer",
        attention: str = "dva",
        similarity: str = "softmax",
        width: int = 64,
        layers: int = 3,
        heads: int = 4,
        head: str = "adaptive",
        buckets: int = 32,
        head_width: int | None = None,
        **part_settings: Any,
    ) -> None:
        super().__init__(domain)
        if min(width, layers, heads, buckets) < 1:
            raise ValueError("A row PFN's width, layers, heads and buckets must be at least 1.")
        inputs = domain.features * (2 if domain.missing else 1)
        network = NetworkSettings(inputs, domain.max_classes, backbone, similarity, width, layers, heads)
        self.rule = self.build_rule(attention, network, part_settings)
        self.head = RowHead(head, width, buckets, domain.max_classes, head_width or 2 * width)

    def compilable(self) -> list[tuple[nn.Module, str]]:
        return [(self.rule.backbone, "forward")]

    def inputs(self, scaling: TableScaling, x: Tensor) -> Tensor:
        """Padded to the full width and rescaled to the same length, with a flag for each missing cell."""
        spare = self.domain.features - x.shape[-1]
        values = scaling.features(x).nan_to_num() * (self.domain.features / x.shape[-1]) ** 0.5
        parts = [values, x.isnan().double()] if self.domain.missing else [values]
        return torch.cat([functional.pad(part, (0, spare)) for part in parts], -1).to(self.dtype)

    def encode(self, context: Context) -> Encoded:
        scaling = TableScaling.fit(context, self.domain)
        y = scaling.targets(context.y).to(self.dtype)
        return Encoded(scaling, context.classes, self.rule.encode(self.inputs(scaling, context.x), y, context.classes))

    def answer(self, state: Encoded, x: Tensor) -> Predictive:
        readout = self.rule.read(state.state, self.inputs(state.scaling, x))
        readout = replace(readout, features=readout.features.to(self.dtype))
        with full_precision(x):
            if state.scaling.y is None:
                return self.head.classify(readout, state.classes)
            return Rescaled(self.head.regress(readout), state.scaling.y.shift, state.scaling.y.scale)
