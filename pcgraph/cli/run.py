"""`pcgraph run`: train a topology or open a saved model, and query it."""

import json
import logging
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pcgraph.cli import arguments, console
from pcgraph.cli.arguments import DATA, QUERIES, TRAINING, option
from pcgraph.errors import DivergenceError, PCGraphError, TopologyError, UsageError
from pcgraph.system.garbage import collector_paused
from pcgraph.system.paths import is_saved_model

if TYPE_CHECKING:
    from pcgraph.experiment.run_folder import RunFolder
    from pcgraph.experiment.runner import Run
    from pcgraph.topology import Topology

_MOST_CLASSES_SHOWN = 20
_MOST_COLUMNS_SHOWN = 50


def run(
    source: arguments.Source,
    mode: Annotated[
        str | None,
        Option(
            help="A built-in mode such as classify, a mode of the file, or all. "
            "Separate several with commas.",
            show_default="the first that the network can answer",
        ),
    ] = None,
    settings: arguments.Settings = None,
    plugins: arguments.Plugins = None,
    out: arguments.Out = None,
    pictures: arguments.Pictures = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the metrics alone on standard output.")
    ] = False,
    seed: Annotated[
        int | None, Option(help="Of weights, masks, split, order and cues.", show_default="0")
    ] = None,
    data: arguments.Data = None,
    test_data: Annotated[
        str | None, option(DATA, "Test items.", show_default="the data's own, or a fifth of it")
    ] = None,
    validate: Annotated[
        bool, option(DATA, "Score on a fifth of the training items, as sweep does.", "--validate")
    ] = False,
    label: arguments.Label = None,
    ignore: arguments.Ignore = None,
    words: arguments.Words = None,
    numbers: arguments.Numbers = None,
    time: arguments.Time = None,
    sequence: arguments.Sequences = None,
    dates: arguments.Dates = None,
    target: arguments.Target = None,
    items: arguments.Items = None,
    test_items: Annotated[int | None, option(DATA, "Test on a sample of N items.")] = None,
    first: arguments.First = False,
    epochs: arguments.Epochs = None,
    eval_every: Annotated[
        int | None, option(TRAINING, "Score the first mode every N epochs.")
    ] = None,
    resume: arguments.Resume = False,
    trace: Annotated[
        bool, option(TRAINING, "Plot each error's energy and each edge's update.", "--trace")
    ] = False,
    keep: arguments.Keep = None,
    part: arguments.Part = None,
    noise: arguments.Noise = None,
    horizon: arguments.Horizon = None,
    samples: Annotated[int | None, option(QUERIES, "Images or texts that generate draws.")] = None,
    prompt: Annotated[str | None, option(QUERIES, "The text that generate continues.")] = None,
    length: Annotated[
        int | None, option(QUERIES, "Characters that generate adds.", show_default="500")
    ] = None,
    lesion: arguments.Lesion = None,
    test_batch: Annotated[
        int | None, option(QUERIES, "Items answered at once; changes no answer.")
    ] = None,
    device: arguments.Device = "auto",
    backend: arguments.Backend = "auto",
    products: arguments.Products = "float32",
) -> None:
    """Train a topology, or open a saved model, and then query it."""
    given = dict(locals())
    with console.reporting():
        params = arguments.params_of(settings)
        if not is_saved_model(source):
            _refuse_early(source, params, backend)
        with collector_paused():
            from pcgraph import distributed
            from pcgraph.experiment.options import RunOptions
            from pcgraph.experiment.runner import Run

        own = ("source", "settings", "plugins", "out", "as_json", "resume")
        keywords = {name: value for name, value in given.items() if name not in own}
        with distributed.joined(device) as peers:
            if peers is not None and not peers.leads:
                logging.getLogger("pcgraph").setLevel(logging.ERROR)  # the leader says the same
            job = Run(source, RunOptions(**keywords, params=params), peers)
            if job.leads:
                _lead(job, out, resume, as_json)
            else:
                job.train()


def _lead(job: Run, out: Path | None, resume: bool, as_json: bool) -> None:
    from pcgraph.experiment.run_folder import RunFolder

    if resume and job.trainer is None:
        raise UsageError("--resume goes with the command that began the run, not with a model")
    with RunFolder.chosen(out, Path(str(job.source)).stem, resume) as folder:
        _introduce(job)
        _carry_out(job, folder)
    if as_json:
        print(json.dumps(job.metrics))
    else:
        for text in (text for outcome in job.outcomes.values() for text in outcome.texts):
            print(text, end="\n\n")
        if scores := {name: own.metrics for name, own in job.outcomes.items() if not own.texts}:
            _show_metrics(scores)
    console.say(f"results are in {folder.path}")


def _refuse_early(source: str, params: dict[str, str], backend: str) -> None:
    """Report a mistake, or a network too large for any data, without waiting for torch."""
    from pcgraph import language
    from pcgraph.topology import storage

    groups = language.load(source, params=params).groups.values()
    least = {group.name: (1,) for group in groups if group.sensory and group.shape is None}
    try:
        smallest = language.load(source, params=params, shapes=least)
    except TopologyError:
        return  # it slices a group whose shape only the data can tell
    storage.refuse_if_too_large(smallest, storage.storage(smallest, backend).values(), 4)


def _introduce(job: Run) -> None:
    from pcgraph.modes import mode_of

    trained, test, columns = job.items.trained, job.items.test, job.columns
    tests = any(mode_of(job.net.topology, name).uses_test_items for name in job.modes)
    if job.trainer is not None and trained is not None:
        shared = f", in {job.peers.size} processes" if job.peers else ""
        shared += f", on {job.net.device}" * (job.net.device.type != "cpu")
        console.say(f"training {job.source} on {len(trained):,} items of {trained.name}{shared}")
        _show_defaults(job.net.topology)
    elif test and test.positions is not None and tests:
        hint = "--test-data takes a file whole"
        console.say(f"testing on {len(test):,} of the items of {test.name}; {hint}")
    for name, use in columns[:_MOST_COLUMNS_SHOWN]:
        console.say(f"  column '{name}': {use}")
    if len(columns) > _MOST_COLUMNS_SHOWN:
        console.say(f"  and {len(columns) - _MOST_COLUMNS_SHOWN:,} more columns; see log.jsonl")


def _show_defaults(topology: Topology) -> None:
    """Those that follow from another of the user's settings get a line each, with the reason."""
    from pcgraph.defaults.resolution import MAIN_OPTIONS
    from pcgraph.topology.printing import value_text

    others = []
    for each in (each for each in topology.decisions if each.kind == "train"):
        setting = f"{each.option}={value_text(topology.train[each.option])}"
        if each.follows:
            console.say(f"  {setting}: {each.reason}")
        elif each.option in MAIN_OPTIONS:
            others.append(setting)
    if others:
        console.say(f"  by default {', '.join(others)}; resolved.pct says why")


def _carry_out(job: Run, folder: RunFolder) -> None:
    from pcgraph.cli.progress import ProgressBar

    try:
        with closing(ProgressBar()) as bar:
            job.record_in(folder, [bar], bar.on_mode)
    except (PCGraphError, KeyboardInterrupt) as error:
        if isinstance(error, UsageError):
            raise
        if folder.model.exists():
            error.add_note(f"The trained model is {folder.model}.")
        elif folder.checkpoint.exists():
            error.add_note(f"The last good checkpoint is {folder.checkpoint}.")
        if job.trainer is not None and not isinstance(error, DivergenceError):
            error.add_note("To go on, repeat the command with --resume.")
        raise


def _show_metrics(metrics: dict[str, dict[str, Any]]) -> None:
    rows = []
    for mode, own in metrics.items():
        baseline = {name: _shown(value) for name, value in own.get("baseline", {}).items()}
        lines = [
            (name.replace("_", " "), _shown(value), baseline.get(name, ""))
            for name, value in own.items()
            if name != "baseline"
        ]
        for number, line in enumerate(lines or [("", "nothing to compare with", "")]):
            rows.append(("" if number else mode, *line))
    console.show_table(("mode", "metric", "value", "baseline"), rows)


def _shown(value: Any) -> str:
    if not isinstance(value, dict):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    if len(value) > _MOST_CLASSES_SHOWN:
        return f"{min(value.values()):.3g} to {max(value.values()):.3g}; all are in metrics.json"
    return "  ".join(f"{name}={each:.3g}" for name, each in value.items())
