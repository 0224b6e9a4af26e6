"""The weights of one edge of a network: as a matrix, or laid over an image as receptive fields."""

from collections.abc import Sequence
from math import isqrt, prod
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pcgraph.errors import UsageError, unknown
from pcgraph.pictures.images import show_tiles
from pcgraph.system.canvas import (
    SCALES,
    Picture,
    as_array,
    canvas,
    explain_gaps,
    plain,
    signed_bar,
    spaced,
)
from pcgraph.topology import Edge

_MOST_NEURONS = 1024  # along a side of a matrix
_MOST_NAMES = 40
_MOST_FIELDS = 64
_MOST_WITH_CHANNELS = 16  # fields across, and channels down
_SHADES = SCALES["signed"]


def weight_matrix(
    net: Any,
    source: str | Sequence[str],
    target: str,
    error: str | None = None,
    *,
    delay: int | None = None,
    parameter: str | None = None,
) -> Picture:
    """`[target, source]`, with large groups thinned evenly. The edge is named as in `get_weight`.

    Of a convolution, a row is the kernel of one channel. Of a module, `parameter` is drawn, or
    else its first matrix.
    """
    edge = net.topology.edge(source, target, error, delay=delay)
    title = f"Weights of {edge.name}"
    if edge.is_matrix and parameter is None:
        ends = edge.target, edge.source
        rows, columns = (spaced(net.topology.groups[end].size, _MOST_NEURONS) for end in ends)
        weights = _block(net, edge, rows, columns)
        down, across = f"target: neuron of {edge.target}", f"source: neuron of {edge.source}"
    else:
        name, whole = _stored_weight(net, edge, parameter)
        title += f", {name}" * edge.is_module
        down, across = ("kernel", "channel and place") if whole.ndim == 4 else ("row", "column")
        whole = whole.reshape(len(whole), -1)
        rows, columns = (spaced(length, _MOST_NEURONS) for length in whole.shape)
        weights = whole[np.ix_(rows, columns)]
    numbers = {"weights": weights, "rows": rows, "columns": columns}
    with canvas(title, 7, 5.6, numbers) as picture:
        axes = picture.add_subplot(xlabel=plain(across, 60), ylabel=plain(down, 60))
        extent = -0.5, columns[-1] + 0.5, rows[-1] + 0.5, -0.5
        norm = signed_bar(axes, "weight", weights)
        axes.imshow(weights, _SHADES, norm, aspect="auto", interpolation="nearest", extent=extent)
        axes.locator_params(integer=True, min_n_ticks=1)
        if edge.is_matrix:
            _name_neurons(axes, _names(net, edge.target), _names(net, edge.source))
        if np.isnan(weights).any():
            explain_gaps(picture, _SHADES, "no connection")
    return picture


def receptive_fields(
    net: Any,
    source: str | Sequence[str],
    target: str,
    error: str | None = None,
    *,
    delay: int | None = None,
    parameter: str | None = None,
    neurons: Sequence[int] | None = None,
    shape: Sequence[int] | None = None,
) -> Picture:
    """For some `neurons` at one end of an edge, their weights over the image at the other end.

    `shape` lays out a flat group as an image. Of a convolution, the fields are its kernels.
    """
    edge = net.topology.edge(source, target, error, delay=delay)
    if edge.is_matrix and parameter is None:
        image, shape = _image_end(net, edge, shape)
        other = edge.target if image == edge.source else edge.source
        chosen = _chosen(neurons, net.topology.groups[other].size, prod(shape[2:]))
        pixels, owner = np.arange(prod(shape)), f"neuron of {plain(other)}"
        if image == edge.source:
            fields = _block(net, edge, chosen, pixels)
        else:
            fields = _block(net, edge, pixels, chosen).T
        fields = fields.reshape(len(chosen), *shape[:2], -1)
    else:
        name, kernels = _stored_weight(net, edge, parameter)
        if kernels.ndim != 4:
            raise UsageError(f"'{name}' of {edge.name} is no convolution; draw it as a matrix")
        chosen, owner = _chosen(neurons, *kernels.shape[:2]), "kernel"
        fields = kernels[chosen].transpose(0, 2, 3, 1)
    return _tiled(f"Receptive fields of {edge.name}", fields, chosen, owner)


def _tiled(title: str, fields: np.ndarray, neurons: np.ndarray, owner: str) -> Picture:
    """Fields of one channel fill a square. Otherwise each takes a column, with a row a channel."""
    count, height, width, channels = fields.shape
    shown = fields[..., :_MOST_WITH_CHANNELS]
    across = count if channels > 1 else isqrt(count - 1) + 1
    tiles = np.moveaxis(shown, 3, 0).reshape(-1, height, width)
    rows, side = -(-len(tiles) // across), min(1.2, 7 / across)
    size = max(5.5, 2 + side * across), 1.4 + min(9, side * rows * height / width)
    with canvas(title, *size, {"fields": shown, "neurons": neurons}) as picture:
        axes = picture.subplots()
        norm = signed_bar(axes, "weight", tiles, shrink=0.7)
        show_tiles(axes, _SHADES(norm(tiles))[..., :3], across)
        if channels > 1 or rows == 1:
            axes.set_xticks(range(across), neurons)
            axes.set_yticks(range(rows))
            axes.set(xlabel=owner, ylabel="channel")
        else:
            axes.set_xticks(range(across))
            axes.set_yticks(range(rows), neurons[::across])
            axes.set(xlabel="place in the row", ylabel=f"{owner}, at the row's start")
        if np.isnan(tiles).any():
            explain_gaps(picture, _SHADES, "no connection")
    return picture


def _stored_weight(net: Any, edge: Edge, parameter: str | None) -> tuple[str, np.ndarray]:
    """A kernel, the weight of a plug-in or a parameter of a module, and its name."""
    which = edge.sources, edge.target, edge.error
    if not edge.is_module:
        if parameter is not None:
            raise UsageError(f"{edge.name} is no module, so it has no parameter to choose")
        return "weight", np.atleast_2d(as_array(net.get_weight(*which, delay=edge.delay)))
    own = dict(net.get_module(*which, delay=edge.delay).named_parameters())
    if not own:
        raise UsageError(f"{edge.name} has no weights")
    parameter = parameter or min(own, key=lambda name: own[name].ndim < 2)
    if parameter not in own:
        raise UsageError(unknown("parameter", parameter, own))
    return parameter, np.atleast_2d(as_array(own[parameter]))


def _block(net: Any, edge: Edge, targets: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Part of an edge's matrix, NaN where there is no connection. A sparse one may be vast."""
    from scipy.sparse import csr_array

    if lender := net.topology.lenders.get(edge):
        return _block(net, lender, sources, targets).T
    net.check_parameters()
    matrix = net.predictors[edge].core
    starts, columns = matrix.pattern().csr()
    places = csr_array((np.arange(1, len(columns) + 1), columns, starts), shape=matrix.shape)
    values = np.insert(as_array(matrix.values()), 0, np.nan)
    return values[places[targets][:, sources].toarray()]


def _image_end(net: Any, edge: Edge, shape: Sequence[int] | None) -> tuple[str, tuple[int, ...]]:
    """The end that is an image, a sensory one before a latent one, and its shape."""
    ends = [net.topology.groups[name] for name in (edge.source, edge.target)]
    for group in sorted(ends, key=lambda group: not group.sensory):
        encoded = net.encoding and group.name in net.encoding.codecs
        own = shape or (encoded and net.encoding.image_shape(group.name)) or group.shape
        if len(own) in (2, 3) and min(own) > 0 and prod(own) == group.size:
            return group.name, tuple(own)
    raise UsageError(
        f"neither end of {edge.name} is an image{f' of shape {list(shape)}' if shape else ''}; "
        "draw its weights as a matrix, or declare a shape such as [16, 16]"
    )


def _chosen(neurons: Sequence[int] | None, count: int, channels: int) -> np.ndarray:
    if neurons is None:
        return np.arange(min(count, _MOST_FIELDS if channels == 1 else _MOST_WITH_CHANNELS))
    chosen = as_array(neurons).ravel()
    if (
        not chosen.size
        or chosen.dtype.kind not in "iu"
        or chosen.min() < 0
        or chosen.max() >= count
    ):
        raise UsageError(f"neurons must list whole numbers from 0 to {count - 1}")
    return chosen


def _names(net: Any, group: str) -> Sequence[str]:
    """Of each neuron: as the file gives it, or its class, or the column that it stands for."""
    own, encoding = net.topology.groups[group].names, net.encoding
    if own or not encoding or group not in encoding.codecs:
        return own or ()
    if group == encoding.label and encoding.classes:
        return encoding.classes
    sizes = encoding.column_sizes(group)
    return np.repeat(encoding.codecs[group].fields, sizes).tolist() if sizes else ()


def _name_neurons(axes: Axes, targets: Sequence[str], sources: Sequence[str]) -> None:
    for axis, names, turn in ((axes.yaxis, targets, 0), (axes.xaxis, sources, 90)):
        if 0 < len(names) <= _MOST_NAMES:
            axis.set_ticks(range(len(names)), [plain(name) for name in names], rotation=turn)
