"""The modes: each clamps some data, relaxes the network, reads an answer and scores it.

A mode is one file with a subclass of `Mode`, and one line in `MODES`. Nothing here imports torch.
"""

import logging

from pcgraph.data import Encoding
from pcgraph.errors import UsageError, unknown
from pcgraph.modes import (
    classify,
    complete,
    custom,
    denoise,
    encode,
    forecast,
    generate,
    impute,
    predict,
    recall,
    surprise,
)
from pcgraph.modes.mode import Mode
from pcgraph.topology import Topology
from pcgraph.topology.options import is_own_mode

MODES: dict[str, Mode] = {
    "classify": classify.Classify(),
    "predict": predict.Predict(),
    "generate": generate.Generate(),
    "recall": recall.Recall(),
    "complete": complete.Complete(),
    "denoise": denoise.Denoise(),
    "encode": encode.Encode(),
    "surprise": surprise.Surprise(),
    "impute": impute.Impute(),
    "forecast": forecast.Forecast(),
}
"""A run that names no mode takes the first of these that its network can answer."""


def mode_names(topology: Topology) -> list[str]:
    """The built-in modes, then the file's own."""
    return list(dict.fromkeys([*MODES, *topology.modes]))


def mode_of(topology: Topology, name: str) -> Mode:
    if is_own_mode(name, topology.modes.get(name, ())):
        return custom.Custom(topology, name)
    if name not in MODES:
        raise UsageError(unknown("mode", name, mode_names(topology)))
    return MODES[name]


def spelt(topology: Topology, asked: list[str]) -> list[str]:
    """A built-in mode may be asked for in any letter case, unless the file has one so spelt."""
    own = topology.modes
    names = (name.lower() if name.lower() in MODES and name not in own else name for name in asked)
    return list(dict.fromkeys(names))


def obstacle(topology: Topology, name: str, encoding: Encoding | None) -> str | None:
    """Why the mode cannot be answered, or None if it can."""
    mode = mode_of(topology, name)
    if mode.in_time and not topology.delays:
        return "no edge has a delay, so the network has no past; the topology `temporal` has"
    if topology.delays and not mode.in_time:
        return "it takes each item alone, but the network has a delay; use forecast or a stream"
    if encoding and encoding.text and not mode.on_text:
        return "the network reads a text, so its modes are predict and generate"
    return mode.obstacle(topology, encoding)


def require(topology: Topology, name: str, encoding: Encoding | None) -> None:
    if reason := obstacle(topology, name, encoding):
        raise UsageError(f"cannot answer the mode {name}: {reason}")


def choose_modes(topology: Topology, asked: list[str], encoding: Encoding) -> list[str]:
    """The modes of a run: those in `asked`, which may hold "all", or else the first possible."""
    asked = spelt(topology, asked)
    for name in asked:
        if name != "all":
            require(topology, name, encoding)
    if asked and "all" not in asked:
        return asked
    names = [n for n in mode_names(topology) if not mode_of(topology, n).is_redundant(encoding)]
    names = [n for n in names if mode_of(topology, n).in_time == bool(topology.delays)] or names
    names = [n for n in names if not encoding.text or n not in MODES or MODES[n].on_text]
    names = [n for n in names if asked or not mode_of(topology, n).only_if_asked]
    reasons = {name: obstacle(topology, name, encoding) for name in names}
    possible = [name for name in names if not reasons[name]]
    if not possible:
        require(topology, names[0], encoding)
    for name in names if asked else ():
        if reasons[name]:
            logging.getLogger("pcgraph").warning("skipping %s: %s", name, reasons[name])
    return possible if asked else possible[:1]
