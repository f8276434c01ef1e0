"""The four commands as Python functions, each with the dataclass of its settings.

Example:
    from pfnbench.api import EvaluateSettings, TrainSettings, configure, evaluate, train

    train(configure(TrainSettings, {"model.attention": "va", "out": "runs/va"}))
    scores = evaluate(configure(EvaluateSettings, {"suite": "gp", "methods": ["runs/va", "exact_gp"]}))
"""

from pfnbench.harness.settings import EvaluateSettings, PerturbSettings
from pfnbench.report import ReportSettings, report
from pfnbench.settings.base import Architecture, LoggerSettings, Part
from pfnbench.settings.config import configure
from pfnbench.studies.evaluation import evaluate
from pfnbench.studies.runner import reproduce
from pfnbench.studies.settings import StudySettings
from pfnbench.training.run import train
from pfnbench.training.settings import OptimizerSettings, TrainerSettings, TrainSettings

__all__ = [
    "Architecture",
    "EvaluateSettings",
    "LoggerSettings",
    "OptimizerSettings",
    "Part",
    "PerturbSettings",
    "ReportSettings",
    "StudySettings",
    "TrainSettings",
    "TrainerSettings",
    "configure",
    "evaluate",
    "report",
    "reproduce",
    "train",
]
