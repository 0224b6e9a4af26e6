"""`pcgraph sweep`: a topology over a grid of params and settings, or by Optuna's choice."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pcgraph.cli import arguments, console
from pcgraph.errors import UsageError

if TYPE_CHECKING:
    from pcgraph.search.results import Row, Sweep
    from pcgraph.search.trials import Trial

_MOST_ROWS = 60


def sweep(
    source: arguments.Source,
    over: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUES",
            help="What to vary: width=64,128,256 or, with --trials, train.lr=1e-4..1e-2.",
        ),
    ] = None,
    seeds: Annotated[int, Option(help="Trials of each point, from --seed up.")] = 1,
    trials: Annotated[
        int | None, Option(help="Let Optuna choose this many points.", show_default="the grid")
    ] = None,
    prune: Annotated[bool, Option(help="With --trials, stop trials that lag behind early.")] = True,
    score: Annotated[
        str | None,
        Option(
            help="Metrics such as recall.correct, separated by commas. The first decides.",
            show_default="each mode's own",
        ),
    ] = None,
    mode: Annotated[str | None, Option(help="The modes to answer, as for run.")] = None,
    settings: arguments.Settings = None,
    plugins: arguments.Plugins = None,
    out: arguments.Out = None,
    pictures: arguments.Pictures = None,
    as_json: Annotated[bool, Option("--json", help="Print the rows as JSON.")] = False,
    seed: Annotated[int, Option(help="Of the split, the search and the first trial.")] = 0,
    data: arguments.Data = None,
    validation_data: arguments.ValidationData = None,
    label: arguments.Label = None,
    ignore: arguments.Ignore = None,
    words: arguments.Words = None,
    numbers: arguments.Numbers = None,
    time: arguments.Time = None,
    sequence: arguments.Sequences = None,
    dates: arguments.Dates = None,
    target: arguments.Target = None,
    items: arguments.Items = None,
    validation_items: arguments.ValidationItems = None,
    first: arguments.First = False,
    epochs: arguments.Epochs = None,
    resume: arguments.Resume = False,
    keep: arguments.Keep = None,
    part: arguments.Part = None,
    noise: arguments.Noise = None,
    horizon: arguments.Horizon = None,
    workers: arguments.Workers = None,
    threads: arguments.Threads = 1,
    ray: arguments.Ray = None,
    device: arguments.Device = "cpu",
    backend: arguments.Backend = "auto",
    products: arguments.Products = "float32",
) -> None:
    """Train a topology over params and settings, and score each on validation items."""
    given = dict(locals())
    with console.reporting():
        from pcgraph.cli.progress import SearchBar
        from pcgraph.search import sweeping
        from pcgraph.search.scheduler import UnderRuns

        del given["as_json"], given["plugins"]
        given["params"] = arguments.params_of(given.pop("settings"))
        given.update(over=_axes_of(over or []), out=out or UnderRuns(f"{Path(source).stem}-sweep"))
        with console.keeping_results_clean(), closing(SearchBar()) as bar:

            def on_trial(trial: Trial | None, done: int, total: int) -> None:
                bar.show(f"trial {done}/{total}", done, total, _line(trial) if trial else None)

            result = sweeping.sweep(**given, on_trial=on_trial)
        if as_json:
            print(json.dumps([_as_json(result, row) for row in result.rows]))
        else:
            _show(result)
        console.say(f"results are in {result.folder}")


def _axes_of(over: list[str]) -> dict[str, str]:
    axes = arguments.params_of(over, "--over takes KEY=VALUES, as in --over width=64,128")
    if len(axes) < len(over):
        raise UsageError("--over names a key twice; give all of its values at once, with commas")
    return axes


def _line(trial: Trial) -> str:
    from pcgraph.search.axes import described
    from pcgraph.search.metrics import worth_showing

    figures = (f"{name} {value:.4g}" for name, value in worth_showing(trial, ()).items())
    ending = "  ".join(figures) if trial.status == "done" else f"{trial.status}: {trial.cause}"
    return f"{described({**trial.settings, 'seed': trial.seed})}  {ending}"


def _as_json(result: Sweep, row: Row) -> dict[str, object]:
    return {
        "settings": row.settings,
        "parameters": row.parameters,
        "mean": {score: row.mean(score) for score in result.scores},
        "std": {score: row.spread(score) for score in result.scores},
        "baseline": {score: result.baseline.get(score) for score in result.scores},
        "status": row.failure or "done",
        "front": row in result.front,
        "best": row is result.best,
    }


def _show(result: Sweep) -> None:
    from pcgraph.search.axes import shown

    rows = result.rows
    if result.has_ranges or len(rows) > _MOST_ROWS:
        rows = [*result.ranked, *(row for row in rows if row.failure)]
    lines = [
        [
            *(f"{x:,}" if key == "parameters" else shown(x) for key, x in row.columns.items()),
            *(_figure(row, score) for score in result.scores),
            "best" if row is result.best else "front" if row in result.front else row.failure,
        ]
        for row in rows[:_MOST_ROWS]
    ]
    if len(rows) > _MOST_ROWS:
        lines.append([f"and {len(rows) - _MOST_ROWS:,} more"])
    columns, baseline = rows[0].columns, result.baseline
    if baseline.keys() & result.scores:
        trivial = (
            f"{baseline[score]:#.4g}" if score in baseline else "" for score in result.scores
        )
        lines.append([*[""] * len(columns), *trivial, "baseline"])
    console.show_table([*columns, *result.scores, ""], lines, ("parameters",))


def _figure(row: Row, score: str) -> str:
    mean, spread = row.mean(score), row.spread(score)
    return "" if mean is None else f"{mean:#.4g}" + ("" if spread is None else f" ± {spread:.2g}")
