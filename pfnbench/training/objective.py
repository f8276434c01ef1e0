"""The training loss, and what validation measures."""

import torch
from torch import Tensor

from pfnbench.models.distributions import Classes, Predictive, kl_from_normal
from pfnbench.priors import Batch

# Nats above a table's median at which one query's loss starts to count only logarithmically.
SURPRISE_LIMIT = 10.0
# The same, above the log of y's spread, for a table whose queries all lie far from its context.
SPREAD_LIMIT = 5.0
# Without it, a table that is already solved would get all the attention.
LOG_LOSS_FLOOR = 0.05


def training_loss(prediction: Predictive, batch: Batch, point_weight: float) -> Tensor:
    """Held-out negative log-likelihood.

    `point_weight` of it is instead half the log of each table's error, so that a gain of 1% counts alike on easy and
    hard tables. For numbers that is the squared error, which keeps the mean accurate; for classes, the log loss.
    """
    surprise = -prediction.log_prob(batch.y_query)
    limit = surprise.detach().median() + SURPRISE_LIMIT
    if not isinstance(prediction, Classes):
        spread = torch.cat([batch.context.y, batch.y_query], 1).std(1, keepdim=True)
        limit = limit.minimum(spread.log() + SPREAD_LIMIT)
    excess = (surprise - limit).relu()
    tamed = surprise - excess + excess.log1p()
    loss = tamed.mean()
    if not point_weight:
        return loss
    if isinstance(prediction, Classes):
        error = tamed.mean(1) + LOG_LOSS_FLOOR
    else:
        error = (prediction.mean - batch.y_query).square().mean(1) + 1e-4 * batch.context.y.var(1)
    return torch.lerp(loss, 0.5 * error.log().mean().to(loss.dtype), point_weight)


def measure(prediction: Predictive, batch: Batch) -> dict[str, Tensor]:
    measures = {"nll": -prediction.log_prob(batch.y_query).mean()}
    if isinstance(prediction, Classes):
        return measures | {"classification_nll": measures["nll"]}
    measures |= {"regression_nll": measures["nll"], "mse": (prediction.mean - batch.y_query).square().mean()}
    if batch.exact_mean is not None and batch.exact_std is not None:
        measures["kl"] = kl_from_normal(batch.exact_mean, batch.exact_std, prediction.log_prob).mean()
    return measures
