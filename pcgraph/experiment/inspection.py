"""Pictures of the inside of a saved model, for `pcgraph draw`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pcgraph import pictures
from pcgraph.data import Series
from pcgraph.errors import UsageError
from pcgraph.experiment.options import RunOptions
from pcgraph.experiment.runner import Run
from pcgraph.modes import mode_of
from pcgraph.modes.items import Items
from pcgraph.network import Network
from pcgraph.solvers.recording import Record, recorded_names
from pcgraph.solvers.result import Result
from pcgraph.system.canvas import Picture, spaced

_MOST_ITEMS, _MOST_FRAMES = 5000, 200
_FROM_ZEROS = {"start": "zeros", "solver": "gd", "steps": 50}


def of_edge(net: Network, what: str, names: Sequence[str], **which: Any) -> Picture:
    """`names` are the sources and then the target. By default, the first edge at the input."""
    draw = pictures.receptive_fields if what == "fields" else pictures.weight_matrix
    if len(names) > 1:
        return draw(net, names[:-1], names[-1], **which)
    edges = [edge for edge in net.topology.edges if not edge.residual]
    if names or which or not edges:
        raise UsageError(f"name an edge by its source and its target, as in `{what} image hidden`")
    start = net.topology.input
    first = min(edges, key=lambda edge: (start != edge.source, start != edge.target))
    return draw(net, first.sources, first.target, first.error, delay=first.delay)


def activity(model: Path, names: Sequence[str], item: int, options: RunOptions) -> Picture:
    """The first relaxation by which a mode answers an item. With delays, a sequence's frames."""
    job = _opened(model, options)
    if job.net.topology.delays:
        return pictures.activity(_frames(job, item, names or True, _MOST_FRAMES), time="frame")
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
    """A latent group's values for the test items. By default, those of the last such group."""
    job = _opened(model, options)
    topology, items = job.net.topology, job.items.test or job.items.need_trained()
    free = [name for name, group in topology.groups.items() if not group.sensory]
    if len(names) > 1 or not free:
        raise UsageError(f"latents takes one latent group; the network has {len(free)}")
    group = topology.group(names[0]).name if names else free[-1]
    if group not in free:
        raise UsageError(f"'{group}' is sensory; choose from {', '.join(free)}")
    title = f"Latents of {group}"
    if topology.delays:
        values = _frames(job, 0, [group], _MOST_ITEMS)[group][:, 0]
        return pictures.latents(values, np.arange(len(values)), title, "frame")
    items, query = items.take(spaced(len(items), _MOST_ITEMS)), job.net.query(job.modes[0])
    with job.net.lesion(*options.lesion):
        values = query.answers(query.chunks(query.inputs(items)), group)
    one_each = items.labels is not None and items.labels.size == len(items)
    return pictures.latents(values, items.labels if one_each else None, title)


def _opened(model: Path, options: RunOptions) -> Run:
    job = Run(model, options)
    if job.net.encoding and job.net.encoding.text:
        raise UsageError(
            "the network reads a text, which has no items to draw; "
            "from Python, net.infer(..., record=True) records a window"
        )
    return job


def _frames(job: Run, sequence: int, record: Record, most: int) -> dict[str, np.ndarray]:
    """As the first frames of a sequence settled, `[frame, 1, *shape]` under each name."""
    net, series = job.net, job.items.need_test()
    assert isinstance(series, Series)
    assert net.encoding is not None
    if sequence >= len(series.lengths):
        raise UsageError(f"--item must be below {len(series.lengths):,}, the number of sequences")
    first, length = series.starts[sequence], min(most, series.lengths[sequence])
    values, known = net.encoding.encode(series, slice(first, first + length))
    path: dict[str, list[np.ndarray]] = {name: [] for name in recorded_names(net.topology, record)}
    stream = net.stream()
    with net.lesion(*job.options.lesion):
        for frame in range(length):
            given, mask = ({name: x[[frame]] for name, x in d.items()} for d in (values, known))
            result = stream.step(given, mask)
            for name, states in path.items():
                states.append((result.errors if ":" in name else result.values)[name].numpy())
    return {name: np.stack(states) for name, states in path.items()}
