"""A mixture of any priors: each batch comes from one of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import torch

from pfnbench.priors.base import Batch, Domain, Prior
from pfnbench.priors.draws import Draws


@dataclass(frozen=True)
class MixturePrior:
    """A part without a weight has weight 1."""

    parts: Mapping[str, Prior]
    weights: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if unknown := set(self.weights) - set(self.parts):
            raise ValueError(f"The mixture has weights for {sorted(unknown)}, but its parts are {sorted(self.parts)}.")

    @property
    def domain(self) -> Domain:
        domains = [part.domain for part in self.parts.values()]
        if len(set(domains)) == 1:
            return domains[0]
        return Domain(
            max(domain.features for domain in domains),
            regression=any(domain.regression for domain in domains),
            max_classes=max(domain.max_classes for domain in domains),
            missing=any(domain.missing for domain in domains),
        )

    def sample(self, generator: torch.Generator) -> Batch:
        name = Draws(generator).choices(list(self.parts), [self.weights.get(name, 1.0) for name in self.parts])[0]
        # One part's posterior is not the mixture's.
        return replace(self.parts[name].sample(generator), exact_mean=None, exact_std=None)
