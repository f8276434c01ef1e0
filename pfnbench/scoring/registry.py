"""Metrics by name, each with its label, its direction and its settings."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np

from pfnbench.plugins import Registry
from pfnbench.scoring.predictions import Predictions

KINDS = ("classification", "regression")
Best = Literal["high", "low"] | float
Function = TypeVar("Function", bound=Callable[..., Any])


def merit(values: Any, best: Best) -> Any:
    """The values, turned so that higher is better."""
    if isinstance(best, str):
        return values if best == "high" else -values
    return -abs(values - best)


@dataclass(frozen=True)
class Metric:
    """A metric with its settings fixed, as `METRICS[...]` gives it. Call it on `Predictions` for a score.

    `name` is its column among the scores, and `METRICS.register` explains the other fields.

    Example:
        METRICS["coverage(level=0.5)"](predictions)
    """

    name: str
    function: Callable[[Predictions], Any]
    kind: str
    label: str
    best: Best
    needs: str | None
    has_units: bool

    @property
    def ranked_label(self) -> str:
        """What methods are ranked on: the metric itself, or its distance from the ideal value."""
        if isinstance(self.best, str):
            return self.label
        return f"|{self.label} − {self.best:g}|" if self.best else f"|{self.label}|"

    def __call__(self, predictions: Predictions) -> float:
        """NaN for predictions that the metric does not apply to."""
        if predictions.kind != self.kind or (self.needs and getattr(predictions, self.needs) is None):
            return np.nan
        return float(self.function(predictions))


def _parse(text: str) -> tuple[str, dict[str, Any]]:
    """`coverage(level=0.5)` as its name and its settings. The values are literals: nothing is run."""
    name, bracket, arguments = text.strip().partition("(")
    try:
        call: Any = ast.parse(f"metric({arguments}" if bracket else "metric()", mode="eval").body
        if call.args:
            raise ValueError
        return name.strip(), {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, AttributeError):
        raise ValueError(f"Could not read the metric {text!r}. Write NAME, or NAME(SETTING=VALUE).") from None


class Metrics:
    """The metrics, by name. `METRICS[NAME]` and `METRICS["NAME(SETTING=VALUE)"]` give a `Metric`.

    Example:
        >>> @METRICS.register("overshoot", kind="regression", best="low", has_units=True)
        ... def overshoot(predictions, margin=0.0):
        ...     return (predictions.mean - predictions.target - margin).clip(min=0).mean()
        >>> METRICS["overshoot(margin=1)"].label
        'overshoot (margin=1)'
    """

    def __init__(self) -> None:
        self._makers = Registry("metric")

    def register(
        self,
        name: str,
        *,
        kind: str,
        best: Best | str,
        label: str | None = None,
        needs: str | None = None,
        has_units: bool = False,
    ) -> Callable[[Function], Function]:
        """Registers a function from `Predictions` to a number. Its further arguments are the metric's settings.

        Args:
            name: What `--metric` calls it.
            kind: "classification" or "regression".
            best: "high", "low", the ideal value (0 for a bias), or the name of a setting that holds the ideal value.
            label: Its title in tables and figures; by default its name. `{level:.0%}` shows a setting.
            needs: A field of `Predictions`, such as "quantiles". Methods without it get no score.
            has_units: Whether it is in the target's units, so that it cannot be averaged over tables.
        """
        if kind not in KINDS:
            raise ValueError(f"The kind of the metric {name!r} is {' or '.join(KINDS)}; got {kind!r}.")

        def add(function: Function) -> Function:
            _, *parameters = inspect.signature(function).parameters.values()
            defaults = {parameter.name: parameter.default for parameter in parameters}
            if isinstance(best, str) and best not in ("high", "low", *defaults):
                raise ValueError(
                    f"`best` of the metric {name!r} is 'high', 'low', a number or a setting; got {best!r}."
                )
            plain = Metric(name, function, kind, label or name, best, needs, has_units)  # type: ignore[arg-type]
            self._makers.register(name)(partial(_with_settings, plain, defaults))
            return function

        return add

    def names(self) -> list[str]:
        return self._makers.names()

    def __getitem__(self, text: str) -> Metric:
        """The metric `NAME`, or `NAME(SETTING=VALUE, ...)`."""
        name, settings = _parse(text)
        return self._makers[name](settings)


def _with_settings(metric: Metric, defaults: dict[str, Any], given: dict[str, Any]) -> Metric:
    if unknown := sorted(set(given) - set(defaults)):
        raise ValueError(
            f"The metric {metric.name} has no setting {unknown[0]!r}. It has {', '.join(defaults) or 'none'}."
        )
    settings = defaults | given
    for setting, value in settings.items():
        if value is inspect.Parameter.empty:
            raise ValueError(f"The metric {metric.name} needs a setting, as in {metric.name}({setting}=...).")
        if isinstance(defaults[setting], int | float) and not isinstance(value, int | float):
            raise ValueError(f"The setting {setting} of the metric {metric.name} is a number; got {value!r}.")
    changed = {setting: f"{setting}={value!r}" for setting, value in settings.items() if value != defaults[setting]}
    shown = {setting for setting in settings if "{" + setting in metric.label}
    label = metric.label.format(**settings) if shown else metric.label
    unshown = [text for setting, text in changed.items() if setting not in shown]
    return replace(
        metric,
        name=f"{metric.name}({', '.join(changed.values())})" if changed else metric.name,
        function=partial(metric.function, **settings),
        label=f"{label} ({', '.join(unshown)})" if unshown else label,
        best=metric.best if metric.best in ("high", "low") else settings.get(str(metric.best), metric.best),
    )


METRICS = Metrics()
