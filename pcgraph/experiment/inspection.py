"""Pictures of the inside of a saved model, for `pcgraph draw`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pcgraph import pictures
from pcgraph.errors import UsageError
from pcgraph.experiment.options import RunOptions
from pcgraph.experiment.runner import Run
from pcgraph.modes import mode_of
from pcgraph.modes.items import Items
from pcgraph.network import Network
from pcgraph.solvers.result import Result
from pcgraph.system.canvas import Picture, spaced

_MOST_ITEMS = 5000
_FROM_ZEROS = {"start": "zeros", "solver": "gd", "steps": 50}


def of_edge(net: Network, what: str, names: Sequence[str]) -> Picture:
    """`names` are a source, a target and perhaps an error. By default, the input's first edge."""
    draw = pictures.receptive_fields if what == "fields" else pictures.weight_matrix
    if len(names) in (2, 3):
        return draw(net, *names[:2], error=(*names, None)[2])
    edges = [edge for edge in net.topology.edges if not edge.residual]
    if names or not edges:
        raise UsageError(f"name an edge by its source and its target, as in `{what} image hidden`")
    first = min(
        edges, key=lambda e: (net.topology.input != e.source, net.topology.input != e.target)
    )
    return draw(net, first.source, first.target, error=first.error, delay=first.delay)


def activity(model: Path, names: Sequence[str], item: int, options: RunOptions) -> Picture:
    """The first relaxation by which a mode answers one item."""
    job = Run(model, options)
    mode, results = job.modes[0], list[Result]()
    source = mode_of(job.net.topology, mode).source_items(job.items)
    if source is not None and item >= len(source):
        raise UsageError(f"there are {len(source):,} items, so --item must be below that")
    one = source and source.take(slice(item, item + 1))
    job.items = Items(one, one)
    job.answer(mode, watch=results.append, record=names or True)
    if not results[0].steps:
        logging.getLogger("pcgraph").warning(
            "%s needs no step here, so the picture is of gradient descent from zeros", mode
        )
        results.clear()
        job.answer(mode, watch=results.append, record=names or True, **_FROM_ZEROS)
    # A mode that starts from labels answers them all, and not the items.
    sample = item if len(results[0].energy) > 1 else 0
    return pictures.activity(results[0].recording, sample)


def latents(model: Path, names: Sequence[str], options: RunOptions) -> Picture:
    """A free group's values for the test items. By default, those of the last."""
    job = Run(model, options)
    topology, test = job.net.topology, job.items.need_test()
    if len(names) > 1:
        raise UsageError("latents takes the name of one group")
    free = [name for name, group in topology.groups.items() if not group.sensory]
    group = topology.group(names[0]).name if names else free[-1]
    if group not in free:
        raise UsageError(f"'{group}' is sensory; choose from {', '.join(free)}")
    test = test.take(spaced(len(test), _MOST_ITEMS))
    query = job.net.query(job.modes[0])
    with job.net.lesion(*options.lesion):
        values = query.answers(query.chunks(query.inputs(test)), group)
    return pictures.latents(values, test.labels, f"Latents of {group}")
