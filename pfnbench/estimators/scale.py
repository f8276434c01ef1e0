"""Models of a fixed-scale prior on tables in ordinary units."""

import copy
import logging
from dataclasses import replace

import torch

from pfnbench.models import PFN
from pfnbench.models.distributions import Classes
from pfnbench.models.scaling import on_priors_scale
from pfnbench.priors.base import Batch, Context, Domain

HELD_OUT_SHARE, FEWEST_HELD_OUT, LEAST_COVERAGE = 0.2, 5, 0.6
log = logging.getLogger(__name__)


def suited_domain(network: PFN, context: Context) -> Domain:
    """The domain under which the network should read this table.

    A fixed-scale model reads raw values, so other units would give a confident constant. Such a table is standardised
    instead. The prior also fixes the noise and the smoothness, so a table that then refutes the model is refused.
    """
    if network.domain.scaling != "fixed" or on_priors_scale(context, network.domain):
        return network.domain
    rescaled = copy.deepcopy(network)
    rescaled.domain = replace(network.domain, scaling="context")
    takes = f"features from 0 to 1, and targets of about ±{network.domain.y_scale:.2g}"
    if (coverage := _held_out_coverage(rescaled, context)) < LEAST_COVERAGE:
        raise ValueError(
            f"This model's prior has {takes}, with its own noise and smoothness. Even after rescaling, its 90% "
            f"intervals cover {coverage:.0%} of this table's held-out rows. Use model='kernel'."
        )
    log.warning("This model's prior has %s, so the table was rescaled. model='kernel' takes any units.", takes)
    return rescaled.domain


@torch.no_grad()
def _held_out_coverage(network: PFN, context: Context) -> float:
    """1 where it cannot be measured."""
    rows = context.x.shape[1]
    held_out = round(HELD_OUT_SHARE * rows)
    if held_out < FEWEST_HELD_OUT:
        return 1.0
    order = torch.randperm(rows, generator=torch.Generator().manual_seed(0))
    batch = Batch.split(context.x[:, order], context.y[:, order], rows - held_out, context.classes, context.categorical)
    batch = batch.to(next(network.parameters()).device)
    prediction = network(batch.context, batch.x_query)
    if isinstance(prediction, Classes):
        return 1.0
    return float(
        ((prediction.quantile(0.05) <= batch.y_query) & (batch.y_query <= prediction.quantile(0.95))).double().mean()
    )
