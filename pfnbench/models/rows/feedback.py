"""DVA with feedback: a second reading of the DVA slides, in which a layer's read reaches the next layer's queries.

The slides show one layer, whose queries and keys come from x and whose values come from y. `dva` keeps y out of every
layer's queries and keys. These rules instead stack that layer as a transformer would.
"""

from torch import Tensor

from pfnbench.models.registry import ATTENTION_RULES
from pfnbench.models.rows.attention import Cache, Streams, VanillaAttention


@ATTENTION_RULES.register("dva_feedback")
class FeedbackAttention(VanillaAttention):
    """Every row's stream starts as its x embedding and takes in each read. Values are the y embedding throughout.

    Example:
        RowPFN(prior.domain, attention="dva_feedback")
    """

    def encode(self, x: Tensor, y: Tensor, classes: int) -> list[Cache]:
        targets = self.embed_targets(y, classes)
        streams, state = Streams(self.embed_x(x).repeat_interleave(y.shape[-1], 0)), []
        start = streams.main
        for index, layer in enumerate(self.layers):
            state.append((layer.keys(streams.main), layer.split(layer.to_value(targets))))
            if index < len(self.layers) - 1:
                streams = self._advance_context(index, streams, state[index], start)
        return state

    def _advance_context(self, index: int, streams: Streams, cache: Cache, embedding: Tensor) -> Streams:
        return self.advance(index, streams, cache)


@ATTENTION_RULES.register("dva_query_feedback")
class QueryFeedbackAttention(FeedbackAttention):
    """Only the query rows take in their reads, so every layer's keys still come from x alone, as under `dva`.

    Example:
        RowPFN(prior.domain, attention="dva_query_feedback")
    """

    def _advance_context(self, index: int, streams: Streams, cache: Cache, embedding: Tensor) -> Streams:
        return Streams(*self.backbone(index, streams.main, embedding, streams.memory))
