"""`pcgraph explore`: find a topology that meets a property, or a counterexample to one."""

import json
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from pcgraph.cli import arguments, console
from pcgraph.cli.arguments import option

if TYPE_CHECKING:
    from pcgraph.search.exploring import Exploration

_CANDIDATES = "Candidates"


def explore(
    goal: Annotated[
        list[str],
        Argument(
            metavar="PROPERTY...",
            help="Such as 'classify.accuracy >= 0.93 and parameters <= 1e5'. All must hold.",
        ),
    ],
    counterexample: Annotated[
        bool, Option("--counterexample", help="Find a topology of which it is false.")
    ] = False,
    budget: Annotated[float, Option(help="Seconds for finding and shrinking.")] = 300,
    trials: Annotated[int | None, Option(help="Train at most so many candidates.")] = None,
    seeds: Annotated[int, Option(help="A find must hold on so many seeds, from --seed up.")] = 5,
    settings: arguments.Settings = None,
    out: arguments.Out = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    seed: Annotated[int, Option(help="Of the split, the search and every candidate.")] = 0,
    features: Annotated[
        str | None,
        option(
            _CANDIDATES,
            "What may appear, separated by commas: acyclic, residual, recurrent, bidirectional, "
            "assemblies, sparse, sliced.",
            show_default="anything",
        ),
    ] = None,
    min_hidden: Annotated[int, option(_CANDIDATES, "The fewest hidden groups.")] = 0,
    max_hidden: Annotated[int, option(_CANDIDATES, "The most hidden groups.")] = 3,
    min_size: Annotated[int, option(_CANDIDATES, "The fewest neurons of a hidden group.")] = 4,
    max_size: Annotated[int, option(_CANDIDATES, "The most neurons of a hidden group.")] = 256,
    data: arguments.Data = None,
    validation_data: arguments.ValidationData = None,
    label: arguments.Label = None,
    ignore: arguments.Ignore = None,
    words: arguments.Words = None,
    numbers: arguments.Numbers = None,
    target: arguments.Target = None,
    items: arguments.Items = None,
    validation_items: arguments.ValidationItems = None,
    first: arguments.First = False,
    epochs: arguments.Epochs = None,
    resume: arguments.Resume = False,
    mode: Annotated[
        str | None, option(arguments.QUERIES, "Modes to answer besides the property's.")
    ] = None,
    keep: arguments.Keep = None,
    part: arguments.Part = None,
    noise: arguments.Noise = None,
    workers: arguments.Workers = None,
    threads: arguments.Threads = 1,
    ray: arguments.Ray = None,
    device: arguments.Device = "cpu",
    backend: arguments.Backend = "auto",
    products: arguments.Products = "float32",
) -> None:
    """Find a small topology that meets a property, or a counterexample to one."""
    given = dict(locals())
    with console.reporting():
        from pcgraph.cli.progress import SearchBar
        from pcgraph.search import exploring
        from pcgraph.search.scheduler import UnderRuns

        del given["as_json"]
        given["params"] = arguments.params_of(given.pop("settings"))
        given.update(
            goal=goal[0] if len(goal) == 1 else " and ".join(f"({each})" for each in goal),
            features=None if features is None else features.lower().replace(",", " ").split(),
            out=out or UnderRuns("explore"),
        )
        with console.keeping_results_clean(), closing(SearchBar()) as bar:

            def on_progress(state: Exploration) -> None:
                doing = "searching" if state.topology is None else "shrinking"
                bar.show(f"{doing}: {state.tally}", state.seconds, budget, _best_so_far(state))

            result = exploring.explore(**given, on_progress=on_progress)
        if as_json:
            shown = {"found": result.topology is not None, "pct": result.pct, "seed": result.seed}
            scores: dict[str, object] = {"facts": result.facts, "baseline": result.baseline}
            scores |= {"held": result.held, "by_seed": result.by_seed}
            print(json.dumps(shown | scores | {"minimal": result.minimal}))
        elif result.topology is not None:
            console.show(result.pct)
        _conclude(result, "counterexample" if counterexample else "topology")


def _best_so_far(state: Exploration) -> str | None:
    from pcgraph.search.exploring import summary

    heading = "nearest" if state.topology is None else "found"
    seeds = f"; {state.confirmation}" if len(state.by_seed) > 1 else ""
    return f"{heading}: {summary(state.facts, state.baseline)}{seeds}" if state.facts else None


def _conclude(result: Exploration, sought: str) -> None:
    from pcgraph.search.exploring import FOUND, NEAREST

    effort = f"{result.seconds:.0f} s ({result.tally})"
    if result.topology is not None:
        cut = "" if result.minimal else "; with a larger budget it might shrink further"
        held = f"; it {result.confirmation}" if result.by_seed else ""
        console.say(f"after {effort}, the {sought} is in {result.folder}/{FOUND}{held}{cut}")
        return
    console.say(f"no {sought} was found in {effort}")
    if result.nearest is not None:
        console.say(f"the nearest miss is in {result.folder}/{NEAREST}")
    if result.by_seed and result.held == len(result.by_seed):
        console.say(f"it {result.confirmation} before the budget ended; --resume tries the others")
    if result.trials and all(trial.status != "done" for trial in result.trials):
        console.say(f"the first candidate {result.trials[0].status}: {result.trials[0].cause}")
    if result.exhausted:
        console.say("no other candidate within the bounds on features and sizes came up")
    raise Exit(console.FAILED)
