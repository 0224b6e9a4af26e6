"""Asks every query in training: draws, for each item of a batch, what the network is shown."""

from math import prod

import numpy as np

from pcgraph.data import Encoding
from pcgraph.model.circuit import Circuit
from pcgraph.model.clamps import Clamps, Inputs
from pcgraph.topology import Group, Topology

# Of the items that are asked for, these shares lose one side, lose scattered places, or are noisy.
# The rest lose their whole input, and keep their label.
_SIDE, _SCATTERED, _NOISY = 0.48, 0.38, 0.07
_LABEL_SHOWN = 0.4  # the chance that an item of the first two kinds keeps its label
_NOISE = 0.05, 0.4  # its deviation, as a share of the group's range

Arrays = dict[str, np.ndarray]


def hide(
    net: Circuit,
    encoding: Encoding | None,
    clamps: Clamps,
    inputs: Inputs,
    share: float,
    random: np.random.Generator,
) -> tuple[Clamps, Arrays]:
    """Add to `inputs` what is shown of each item, and what its hidden entries start from."""
    shown, noisy = draw_cues(net.topology, encoding, clamps.batch, share, random)
    shown = {name: mask for name, mask in shown.items() if ("value", name) in inputs}
    started = shown.keys() - {net.topology.label}
    for name, mask in shown.items():
        inputs["shown", name] = net.as_tensor(mask, name)
        if name in started:
            fill, group = net.fills()[name], net.topology.groups[name]
            added = net.as_tensor(noise(group, len(noisy), random), name)
            values = inputs["value", name][noisy] + added
            if name in clamps.partial:
                values = values.where(inputs["known", name][noisy] > 0, fill)
            inputs["start", name] = fill.repeat(clamps.batch, 1)
            inputs["start", name][noisy] = values
    return clamps._replace(hidden=frozenset(shown), started=frozenset(started)), shown


def draw_cues(
    topology: Topology,
    encoding: Encoding | None,
    batch: int,
    share: float,
    random: np.random.Generator,
) -> tuple[Arrays, np.ndarray]:
    """Which entries are shown, `[batch, size]` by group, and the rows of the noisy items.

    A `share` of the items are asked for their inputs, and the others only for their label. Groups
    that nothing predicts are always shown, and those that feed nothing never, so they get no mask.
    """
    senders = topology.predicted & {edge.source for edge in topology.links}
    groups = [
        group for group in topology.groups.values() if group.sensory and group.name in senders
    ]
    asked, kinds = random.random((batch, 1)) < share, random.random((len(groups) + 1, batch, 1))
    noisy = asked & (kinds[-1] < _NOISY)
    shown, blank = {}, np.zeros((batch, 1), bool)
    for group, kind in zip(groups, kinds * (1 - _NOISY), strict=False):
        if group.name != topology.label:
            shown[group.name] = part = _part(group, encoding, kind, random)
            part[noisy[:, 0]], part[~asked[:, 0]] = False, True
            blank |= ~shown[group.name].any(axis=1, keepdims=True)
    for group in (group for group in groups if group.name == topology.label):
        kept = asked & ~noisy & (blank | (random.random((batch, 1)) < _LABEL_SHOWN))
        shown[group.name] = np.repeat(kept, group.size, axis=1)
    return shown, np.flatnonzero(noisy)


def noise(group: Group, items: int, random: np.random.Generator) -> np.ndarray:
    deviations = random.uniform(*_NOISE, (items, 1)) * np.ptp(group.range)
    return deviations * random.standard_normal((items, group.size), np.float32)


def _part(
    group: Group, encoding: Encoding | None, kind: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """A place is hidden whole: a pixel with its colours, or a column with its words' neurons."""
    shape, sizes = group.known_shape, None
    if encoding and group.name in encoding.codecs:
        sizes = encoding.column_sizes(group.name)
        shape = (len(sizes),) if sizes else encoding.image_shape(group.name) or shape
    grid, batch = shape[:2], len(kind)
    places = (np.indices(grid).reshape(len(grid), -1) + 0.5) / np.array(grid)[:, None]
    axes = random.integers(len(grid), size=batch)
    cut, flip = random.uniform(0.25, 0.75, (batch, 1)), random.random((batch, 1)) < 0.5
    chances = random.random((batch, prod(grid)), np.float32)
    shares = random.uniform(0.1, 0.9, (batch, 1)) * (kind < _SIDE + _SCATTERED)
    part, sides = chances < shares.astype(np.float32), kind[:, 0] < _SIDE
    part[sides] = (places.astype(np.float32)[axes[sides]] < cut[sides]) == flip[sides]
    return part if prod(grid) == group.size else part.repeat(sizes or group.size // prod(grid), 1)
