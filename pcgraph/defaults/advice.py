"""Why a resolved topology will learn poorly, and the line that mends it."""

from collections.abc import Iterator

from pcgraph.defaults.paths import Paths
from pcgraph.topology import Topology
from pcgraph.topology.order import distances

# Errors of the input that weigh this much beside the label's cost whole points of accuracy.
_DROWNING = 5.0


def advice(topology: Topology) -> list[str]:
    paths = Paths(topology, topology.pattern)
    return [*_unreached_edges(paths), *_taught_only_through_time(paths), *_drowned_label(paths)]


def _unreached_edges(paths: Paths) -> Iterator[str]:
    """A sweep leaves a latent group no error, and each step carries one over a single edge."""
    train, hops = paths.topology.train, paths.hops
    latent = (edge for edge in paths.topology.edges if edge.target not in paths.sensory)
    learning = [edge for edge in latent if edge.lr_scale != 0 and not edge.residual]
    if train["rule"] not in ("il", "cpc") or train.get("start", "sweep") != "sweep" or not learning:
        return
    farthest = max(learning, key=lambda edge: hops.get(edge.target, 0))
    distance = hops.get(farthest.target, 0)
    # Under cpc the weights move before the last step's errors have.
    needed = (min(distance, 1) if train["solver"] == "epc" else distance) + (train["rule"] == "cpc")
    if train["steps"] < needed:
        yield (
            f"{farthest.ends} cannot learn: it lies {distance} hops from "
            f"the errors that teach, and training takes {train['steps']} steps. "
            f"Write `train (steps={needed})`"
        )


def _taught_only_through_time(paths: Paths) -> Iterator[str]:
    topology = paths.topology
    taught = distances(topology, paths.sensory, back=True).keys()
    for edge in topology.edges if topology.delays else ():
        alone = edge.target not in taught and paths.error_counts[edge.target] == 1
        if alone and edge.lr_scale != 0 and not edge.residual:
            yield (
                f"{edge.ends} cannot learn: no error goes back through a delay, and "
                f"'{edge.target}' reaches the data in no other way. Give it an edge without a "
                "delay, or write lr_scale=0"
            )


def _drowned_label(paths: Paths) -> Iterator[str]:
    topology = paths.topology
    if not paths.two_way or topology.train["rule"] == "contrastive":
        return
    source, label = (topology.groups[name or ""] for name in (topology.input, topology.label))
    errors = topology.errors.values()
    taught = label.size * sum(e.precision or 0 for e in errors if e.group == label.name)
    for error in (error for error in errors if error.group == source.name):
        if source.size * (error.precision or 0) > _DROWNING * taught and not _is_decided(
            paths, error.label
        ):
            line = f"error {error.name}" + f" of {source.name}" * (error.name != "backward")
            yield (
                f"the {source.size:,} errors of '{source.name}' drown the {label.size:,} of "
                f"'{label.name}', so it will classify poorly. Write `{line} (precision=auto)`"
            )


def _is_decided(paths: Paths, label: str) -> bool:
    decisions = paths.topology.decisions
    return any(each.option == "precision" and label in each.owners for each in decisions)
