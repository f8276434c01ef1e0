"""Plain nn.Modules that turn a context and queries into predictive distributions."""

from pfnbench.models.base import PFN
from pfnbench.models.heads import Readout
from pfnbench.models.kernel.model import KernelPFN
from pfnbench.models.properties import (
    check_context_order,
    check_depends_on_query,
    check_properties,
    check_queries_independent,
)
from pfnbench.models.registry import ARCHITECTURES, ATTENTION_RULES, BACKBONES, SIMILARITIES
from pfnbench.models.rows.attention import AttentionRule, DecoupledValueAttention, NetworkSettings, VanillaAttention
from pfnbench.models.rows.backbones import Backbone
from pfnbench.models.rows.feedback import FeedbackAttention, QueryFeedbackAttention
from pfnbench.models.rows.model import RowPFN
from pfnbench.models.rows.residual import ResidualDecoupledValueAttention
from pfnbench.models.steered.model import SteeredPFN
from pfnbench.models.storage import load_model
from pfnbench.models.tabpfn import TabPFN
from pfnbench.models.two_stream.model import TwoStreamPFN

__all__ = [
    "ARCHITECTURES",
    "ATTENTION_RULES",
    "BACKBONES",
    "PFN",
    "SIMILARITIES",
    "AttentionRule",
    "Backbone",
    "DecoupledValueAttention",
    "FeedbackAttention",
    "KernelPFN",
    "NetworkSettings",
    "QueryFeedbackAttention",
    "Readout",
    "ResidualDecoupledValueAttention",
    "RowPFN",
    "SteeredPFN",
    "TabPFN",
    "TwoStreamPFN",
    "VanillaAttention",
    "check_context_order",
    "check_depends_on_query",
    "check_properties",
    "check_queries_independent",
    "load_model",
]
