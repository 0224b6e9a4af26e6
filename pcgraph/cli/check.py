"""`pcgraph check`: the mistakes in a topology, or what it is made of.

It imports torch only to build the user's own modules.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from rich.filesize import decimal
from typer import Option

from pcgraph.cli import arguments, console

if TYPE_CHECKING:
    from pcgraph.topology import Edge, Topology

_MOST_ROWS = 200


def check(
    source: arguments.Source,
    settings: arguments.Settings = None,
    plugins: arguments.Plugins = None,
    plan: Annotated[bool, Option("--plan", help="Show how each edge is stored, and why.")] = False,
    resolved: Annotated[
        bool, Option("--resolved", help="Print only the resolved file, to save or to run.")
    ] = False,
    data: arguments.Data = None,
    label: arguments.Label = None,
    ignore: arguments.Ignore = None,
    words: arguments.Words = None,
    numbers: arguments.Numbers = None,
    backend: arguments.Backend = "auto",
) -> None:
    """Report a topology's mistakes, or every setting with its reason, and its sizes."""
    with console.reporting():
        from pcgraph import defaults
        from pcgraph.topology import storage

        topology = arguments.resolved_topology(
            source, settings, data, label=label, ignore=ignore, words=words, numbers=numbers
        )
        if resolved:
            print(topology.to_pct(reasons=True), end="")
            return
        counts = {edge: _module_size(topology, edge) for edge in storage.uncounted(topology)}
        _show_text(topology)
        _show_groups(topology)
        _show_edges(topology, backend, plan, counts)
        weights, biases = storage.weights_and_biases(topology, counts)
        neurons = sum(group.size for group in topology.groups.values())
        console.show(
            f"{len(topology.groups):,} groups, {neurons:,} neurons, {len(topology.edges):,} edges, "
            f"{weights + biases:,} parameters ({weights:,} weights and {biases:,} biases)"
        )
        memory = storage.memory_needed(topology, backend, counts)
        console.show(f"memory to train: about {decimal(memory)}")
        for line in (*topology.notes, *defaults.advice(topology)):
            console.say(line, "warning", "yellow")
        storage.refuse_if_too_large(topology, storage.storage(topology, backend).values(), 4)


def _module_size(topology: Topology, edge: Edge) -> int:
    """Building it also checks the shape that it gives."""
    from pcgraph.model.predictors import Module

    return Module(edge, topology, seed=0).count


def _show_text(topology: Topology) -> None:
    lines = topology.to_pct(masks=False, reasons=True).splitlines()
    if (more := len(lines) - _MOST_ROWS) > 0:
        lines[_MOST_ROWS:] = [f"# and {more:,} more lines, which --resolved prints"]
    console.show("\n".join(lines) + "\n")


def _show_groups(topology: Topology) -> None:
    errors: dict[str, list[str]] = {name: [] for name in topology.groups}
    for error in topology.errors.values():
        errors[error.group].append(f"{error.name} {error.precision:g}")
    rows = [
        (
            name,
            "sensory" if group.sensory else "free",
            " x ".join(map(str, group.known_shape)),
            f"{group.size:,}",
            group.activation,
            ", ".join(errors[name]),
        )
        for name, group in topology.groups.items()
    ]
    _show(("group", "kind", "shape", "neurons", "activation", "errors and precisions"), rows)


def _show_edges(topology: Topology, backend: str, plan: bool, counts: dict[Edge, int]) -> None:
    from pcgraph.topology.storage import storage

    rows = [
        (
            f"{'residual ' * edge.residual}{edge.ends}",
            edge.error,
            f"{choice.parameters:,}",
            decimal(choice.bytes),
            *((choice.kind, choice.reason) if plan else ()),
        )
        for edge, choice in storage(topology, backend, counts=counts).items()
    ]
    _show(("edge", "error", "parameters", "memory", *(("storage", "why") if plan else ())), rows)


def _show(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if len(rows) > _MOST_ROWS:
        rows = [*rows[:_MOST_ROWS], [f"and {len(rows) - _MOST_ROWS:,} more"]]
    console.show_table(headings, rows, numeric=("neurons", "parameters", "memory"))
