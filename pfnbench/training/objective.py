"""The training loss, and what validation measures."""

import torch
from torch import Tensor

from pfnbench.models.distributions import Classes, Predictive, kl_from_normal
from pfnbench.priors import Batch

# Nats above a table's median at which one query's loss starts to count only logarithmically.
SURPRISE_LIMIT = 10.0
# The same, above the log of y's spread, for a table whose queries all lie far from its context.
SPREAD_LIMIT = 5.0


def training_loss(prediction: Predictive, batch: Batch, point_weight: float) -> Tensor:
    """Held-out negative log-likelihood.

    For regression, `point_weight` of it is instead the likelihood under one variance a table, which is half the log
    of the squared error: it keeps the mean accurate where the noise is large.
    """
    surprise = -prediction.log_prob(batch.y_query)
    limit = surprise.detach().median() + SURPRISE_LIMIT
    if not isinstance(prediction, Classes):
        spread = torch.cat([batch.context.y, batch.y_query], 1).std(1, keepdim=True)
        limit = limit.minimum(spread.log() + SPREAD_LIMIT)
    excess = (surprise - limit).relu()
    loss = (surprise - excess + excess.log1p()).mean()
    if isinstance(prediction, Classes) or not point_weight:
        return loss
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
