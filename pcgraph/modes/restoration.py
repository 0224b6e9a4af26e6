"""recall, complete and denoise: restore inputs from a part, or from noise."""

from collections.abc import Callable, Iterator

import numpy as np

from pcgraph.data import Dataset, Encoding
from pcgraph.modes.chunks import Chunk
from pcgraph.modes.outcome import PICTURED_ITEMS, Items, Outcome, mean, squared_errors
from pcgraph.modes.query import Query

_GRADES = {"correct": 0.01, "excellent": 0.005}


def recall(query: Query, encoding: Encoding, items: Items) -> Outcome:
    return _from_a_part(query, encoding, items.need_trained(), graded=True)


def complete(query: Query, encoding: Encoding, items: Items) -> Outcome:
    return _from_a_part(query, encoding, items.need_test(), graded=False)


def denoise(query: Query, encoding: Encoding, items: Items) -> Outcome:
    trained = items.need_trained()
    cues = query.noisy(query.chunks({query.input: trained}))
    return _restore(query, encoding, trained, cues, query.cleaned, graded=True)


def _from_a_part(query: Query, encoding: Encoding, items: Dataset, graded: bool) -> Outcome:
    clamp = query.task["clamp"]
    labelled = encoding.has_labels(items) and (clamp is None or query.label in clamp)
    cues = query.cues(query.inputs(items) | ({query.label: items} if labelled else {}))
    return _restore(query, encoding, items, cues, query.filled, graded)


def _restore(
    query: Query,
    encoding: Encoding,
    items: Dataset,
    cues: Iterator[Chunk],
    restored: Callable[[Chunk], np.ndarray],
    graded: bool,
) -> Outcome:
    group = query.input
    images, errors, graded_errors = np.empty(0), np.empty(len(items)), np.empty(len(items))
    low, high = query.topology.group(group).range
    shown: dict[str, list[np.ndarray]] = {"original": [], "cue": []}
    for whole, cue in zip(query.chunks({group: items}), cues, strict=True):
        values, true_values = restored(cue), whole.with_gaps(group)
        answer, original = encoding.decode(group, values), encoding.decode(group, true_values)
        if not images.size:
            images = np.empty((len(items), *answer.shape[1:]), answer.dtype)
        images[cue.rows], errors[cue.rows] = answer, squared_errors(answer, original)
        graded_errors[cue.rows] = errors[cue.rows]
        if encoding.image_shape(group) is None:  # the grades' bounds are for a scale of 0 to 1
            graded_errors[cue.rows] = squared_errors(values, true_values) / (high - low) ** 2
        if cue.rows.start < PICTURED_ITEMS:
            shown["original"].append(original)
            shown["cue"].append(encoding.decode(group, cue.with_gaps(group)))

    metrics = mean("mse", errors)
    if graded:
        metrics |= {
            grade: float(np.mean(graded_errors <= bound)) for grade, bound in _GRADES.items()
        }
    positions = np.arange(len(items)) if items.positions is None else items.positions
    pictured = {name: np.concatenate(parts)[:PICTURED_ITEMS] for name, parts in shown.items()}
    return Outcome(
        {"images": images, "positions": positions},
        metrics | {"items": len(items)},
        lambda pictures, title: pictures.comparison(title, images[:PICTURED_ITEMS], **pictured),
    )
