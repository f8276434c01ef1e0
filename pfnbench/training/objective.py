"""The training loss, and what validation measures."""

from dataclasses import replace

import torch
from torch import Tensor

from pfnbench.models import PFN
from pfnbench.models.distributions import Classes, Predictive, kl_from_normal
from pfnbench.priors import Batch, MixedBatch
from pfnbench.training.settings import OptimizerSettings

# Nats above a table's median at which one query's loss starts to count only logarithmically.
OUTLIER_NATS = 10.0
# The same, above the log of y's spread, for a table whose queries all lie far from its context.
OUTLIER_NATS_OVER_SPREAD = 5.0
# Without it, the log of a solved table's log loss would dominate the gradient.
LOG_LOSS_FLOOR = 0.05


def table_losses(prediction: Predictive, batch: Batch, point_weight: float) -> Tensor:
    """[tables]: the held-out negative log-likelihood. No table's loss depends on the others in its batch.

    `point_weight` of it is instead half the log of the table's error, so that a gain of 1% counts alike on easy and
    hard tables. For numbers that is the squared error, which keeps the mean accurate; for classes, the log loss.
    """
    nll = -prediction.log_prob(batch.y_query)
    limit = nll.detach().flatten(1).median(1).values[:, None, None] + OUTLIER_NATS
    if not isinstance(prediction, Classes):
        spread = torch.cat([batch.context.y, batch.y_query], 1).std(1, keepdim=True)
        limit = limit.minimum(spread.log() + OUTLIER_NATS_OVER_SPREAD)
    excess = (nll - limit).relu()
    nll = nll - excess + excess.log1p()
    losses = nll.mean((1, 2))
    if not point_weight:
        return losses
    if isinstance(prediction, Classes):
        error = nll.mean(1) + LOG_LOSS_FLOOR
    else:
        error = (prediction.mean - batch.y_query).square().mean(1) + 1e-4 * batch.context.y.var(1)
    return torch.lerp(losses, 0.5 * error.log().mean(1).to(losses.dtype), point_weight)


def draw_losses(model: PFN, draw: Batch | MixedBatch, recipe: OptimizerSettings, bfloat16: bool = False) -> Tensor:
    """[tables]: the model's losses on one draw from the prior, with the recipe's weight on those of regression."""
    batch = draw.batch if isinstance(draw, MixedBatch) else draw
    autocast = torch.autocast(batch.x_query.device.type, torch.bfloat16, enabled=bfloat16)
    if isinstance(draw, Batch):
        with autocast:
            prediction = model(batch.context, batch.x_query)
        weight = 1 if batch.context.classes else recipe.regression_weight
        return weight * table_losses(prediction, batch, recipe.point_weight)

    with autocast:
        classes, density = model.forward_mixed(batch.context, draw.classes, batch.x_query)
    losses = recipe.regression_weight * table_losses(density, batch, recipe.point_weight)
    if not batch.context.classes:
        return losses
    has_labels = draw.classes > 0
    labels = replace(batch, y_query=batch.y_query * has_labels[:, None, None])
    return torch.where(has_labels, table_losses(classes, labels, recipe.point_weight), losses)


def measure(prediction: Predictive, batch: Batch) -> dict[str, Tensor]:
    measures = {"nll": -prediction.log_prob(batch.y_query).mean()}
    if isinstance(prediction, Classes):
        return measures | {"classification_nll": measures["nll"]}
    measures |= {"regression_nll": measures["nll"], "mse": (prediction.mean - batch.y_query).square().mean()}
    if batch.exact_mean is not None and batch.exact_std is not None:
        measures["kl"] = kl_from_normal(batch.exact_mean, batch.exact_std, prediction.log_prob).mean()
    return measures
