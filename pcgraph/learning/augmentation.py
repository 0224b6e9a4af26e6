"""Mirrors and shifts the images of a training batch, each item in its own way."""

import numpy as np
import torch

from pcgraph.data import Encoding
from pcgraph.errors import DataError
from pcgraph.learning.settings import TrainSettings
from pcgraph.model.clamps import Inputs
from pcgraph.topology import Group, Topology

Grids = dict[str, tuple[int, ...]]  # the height and width of each group that holds images


def image_grids(topology: Topology, encoding: Encoding | None, settings: TrainSettings) -> Grids:
    """The groups that `flip` and `shift` move. Refuses data that they cannot."""
    if not (settings.flip or settings.shift):
        return {}
    sensory = [group for group in topology.groups.values() if group.sensory]
    grids = {g.name: grid for g in sensory if (grid := _grid(g, topology, encoding))}
    if not grids:
        found = " and ".join(f"'{g.name}' {list(g.known_shape)}" for g in sensory) or "the network"
        raise DataError(
            f"flip and shift need images, [height, width] or [height, width, channels], and there "
            f"are none in {found}; leave both out of `train`"
        )
    # A target with a number for each pixel must move with its image, whatever its units.
    grids |= {g.name: g.known_shape[:2] for g in sensory if g.known_shape[:2] in grids.values()}
    sizes = " and ".join(f"'{name}' is {h} x {w}" for name, (h, w) in grids.items())
    if settings.shift and len(set(grids.values())) > 1:
        raise DataError(f"shift moves all images of an item alike and needs one size, but {sizes}")
    if settings.shift >= min(map(min, grids.values())):
        raise DataError(f"shift={settings.shift} would move a whole image out of sight: {sizes}")
    return grids


def _grid(group: Group, topology: Topology, encoding: Encoding | None) -> tuple[int, ...]:
    shape = group.known_shape
    convolved = any(e.connect == "conv" and e.source == group.name for e in topology.edges)
    if encoding and group.name in encoding.codecs and not convolved:
        shape = encoding.image_shape(group.name) or ()
    elif group.name == topology.label:
        return ()
    return shape[:2] if len(shape) in (2, 3) else ()


def augmented(
    inputs: Inputs, grids: Grids, settings: TrainSettings, random: np.random.Generator
) -> Inputs:
    """The values and masks of the images, moved alike. The border's pixels fill what is uncovered.

    Only three numbers an item go to the device, so the host does not wait for it.
    """
    first = next(iter(inputs.values()))
    batch, shift, device = len(first), settings.shift, first.device
    drawn = random.integers(-shift, shift + 1, (3, batch, 1))
    drawn[2] = settings.flip & (random.random((batch, 1)) < 0.5)
    down, across, mirrored = torch.from_numpy(drawn).to(device, non_blocking=True)
    moved: Inputs = {}
    for role, name in (key for key in inputs if key[1] in grids):
        height, width = grids[name]
        rows = (torch.arange(height, device=device) - down).clamp_(0, height - 1)
        columns = (torch.arange(width, device=device) - across).clamp_(0, width - 1)
        columns = torch.where(mirrored > 0, width - 1 - columns, columns)
        places = (rows[:, :, None] * width + columns[:, None, :]).view(batch, -1, 1)
        pixels = inputs[role, name].view(batch, height * width, -1)
        moved[role, name] = pixels.gather(1, places.expand_as(pixels)).view(batch, -1)
    return moved
