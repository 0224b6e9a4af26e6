"""The names of metrics, such as `classify.accuracy`, and which way is better."""

from collections.abc import Collection, Iterable

from pcgraph.errors import UsageError, unknown
from pcgraph.search.trials import Trial

_HIGHER_IS_BETTER = ("accuracy", "r2", "correct", "excellent", "converged")


def modes_of(names: Iterable[str]) -> list[str]:
    modes = []
    for name in names:
        mode, _, metric = name.partition(".")
        if not (mode and metric):
            raise UsageError(f"a score is MODE.METRIC, as in classify.accuracy, not '{name}'")
        modes.append(mode)
    return list(dict.fromkeys(modes))


def sign(name: str) -> int:
    """The factor that makes the metric a loss: -1 if higher is better, else 1."""
    return -1 if name.split(".")[1] in _HIGHER_IS_BETTER else 1


def worth_showing(trial: Trial, named: Collection[str]) -> dict[str, float]:
    """The trial's metrics, with `converged` only if it is among the `named`."""
    metrics = trial.metrics.items()
    return {name: x for name, x in metrics if name in named or not name.endswith(".converged")}


def require_metrics(trial: Trial, names: Iterable[str]) -> None:
    """A mode's metrics depend on the data, so a wrong name shows only once a trial is done."""
    for name in names if trial.status == "done" else ():
        if name not in trial.metrics:
            raise UsageError(unknown("metric", name, trial.metrics))
