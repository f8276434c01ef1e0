"""The three promises that every model keeps, as checks that anyone can run on their own."""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from pfnbench.models.base import PFN
from pfnbench.models.distributions import Classes
from pfnbench.priors.base import Batch, Context


@torch.no_grad()
def _outputs(model: PFN, context: Context, x: Tensor) -> Tensor:
    prediction = copy.deepcopy(model).double().eval()(context, x)
    if isinstance(prediction, Classes):
        return prediction.logits.softmax(-1)
    return torch.cat([prediction.mean, prediction.std], -1) / context.y.std()


def check_context_order(model: PFN, batch: Batch, tolerance: float = 1e-4) -> None:
    """The order of the context's rows does not matter."""
    context = batch.context
    order = torch.randperm(context.x.shape[1], generator=torch.Generator().manual_seed(0))
    shuffled = replace(context, x=context.x[:, order], y=context.y[:, order])
    change = (_outputs(model, context, batch.x_query) - _outputs(model, shuffled, batch.x_query)).abs().max()
    if not change <= tolerance:
        raise AssertionError(f"Shuffling the context changed a prediction by {change:.2g}.")


def check_queries_independent(model: PFN, batch: Batch, tolerance: float = 1e-6) -> None:
    """A query's prediction does not depend on the other queries. No model is ever given a query's target."""
    together = _outputs(model, batch.context, batch.x_query)
    for chosen in (slice(0, 1), slice(-3, None)):
        change = (together[:, chosen] - _outputs(model, batch.context, batch.x_query[:, chosen])).abs().max()
        if not change <= tolerance:
            raise AssertionError(f"Leaving out other queries changed a prediction by {change:.2g}.")


def check_depends_on_query(model: PFN, batch: Batch, tolerance: float = 1e-6) -> None:
    """Different queries get different predictions."""
    if not _outputs(model, batch.context, batch.x_query).std(1).max() > tolerance:
        raise AssertionError("Every query got the same prediction.")


def check_properties(model: PFN, batch: Batch) -> None:
    """Raises an `AssertionError` that names the promise, if the model breaks one on this batch.

    Args:
        model: Any PFN, trained or not. It is copied, and run in float64.
        batch: Tables from a prior that the model takes.

    Example:
        check_properties(model, prior.sample(generator_for(0)))
    """
    for check in (check_context_order, check_queries_independent, check_depends_on_query):
        check(model, batch)
