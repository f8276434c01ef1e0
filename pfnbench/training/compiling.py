"""`trainer.compile`: a model's blocks are compiled once, with every size left open."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from pfnbench.models import PFN

# A block that picks its weights by a layer's number is compiled once for each layer. torch's own limit is 8.
MOST_VERSIONS = 128


def _in_training_only(module: nn.Module, method: Callable[..., Any], backend: Any) -> Callable[..., Any]:
    """Validation takes other paths through a block, and is too short to repay compiling them."""
    compiled = torch.compile(method, dynamic=True, backend=backend)
    return lambda *arguments, **named: (compiled if module.training else method)(*arguments, **named)


@contextmanager
def compiled_blocks(model: PFN, backend: Any = "inductor") -> Iterator[None]:
    """Within this, the model's `compilable` methods are compiled. Afterwards it is a plain module again."""
    from torch._dynamo import config as dynamo_config
    from torch.fx.experimental import _config as shape_config

    with ExitStack() as stack:
        stack.enter_context(dynamo_config.patch(recompile_limit=MOST_VERSIONS))
        # Otherwise two sizes that happen to be equal in the first batch are assumed to stay equal.
        stack.enter_context(shape_config.patch(use_duck_shape=False))  # type: ignore[attr-defined]
        for module, name in model.compilable():
            setattr(module, name, _in_training_only(module, getattr(module, name), backend))
            stack.callback(delattr, module, name)
        yield
