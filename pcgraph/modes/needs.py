"""Which modes a topology can answer, and why not."""

from pcgraph.data import Encoding
from pcgraph.errors import UsageError, unknown
from pcgraph.topology import Topology
from pcgraph.topology.options import MODES

OF_TRAINED_ITEMS = ("recall", "denoise")
_READ_THE_LABEL = ("classify", "predict")


def mode_names(topology: Topology) -> list[str]:
    """The built-in modes, then the file's own."""
    return list(dict.fromkeys([*MODES, *topology.modes]))


def obstacle(topology: Topology, mode: str, encoding: Encoding | None) -> str | None:
    """Why `mode` cannot be answered, if it cannot."""
    if mode not in mode_names(topology):
        raise UsageError(unknown("mode", mode, mode_names(topology)))
    if mode not in MODES:
        empty = [key for key in ("clamp", "read") if not topology.modes[mode].get(key)]
        return f"its {empty[0]}= names no group" if empty else None
    roles = encoding or topology
    image, label = roles.input, roles.label
    if image is None:
        return "the network has no sensory group for the inputs"
    if mode in (*_READ_THE_LABEL, "generate"):
        if label is None:
            return "the network has no second sensory group for the labels"
        if label not in _joined_to(topology, image):
            return f"no edges join '{image}' and '{label}'"
        if encoding and encoding.classes is None and mode != "predict":
            return (
                "the labels are quantities, not classes; "
                "use the mode predict, or train with --target classes"
            )
    if mode not in _READ_THE_LABEL and all(edge.target != image for edge in topology.edges):
        return f"no edge enters '{image}', so nothing predicts it; `bidirectional` adds such edges"
    return None


def _joined_to(topology: Topology, group: str) -> set[str]:
    """The groups that edges lead to from `group`, in either direction."""
    joined, count = {group}, 0
    while len(joined) > count:
        count = len(joined)
        for edge in topology.edges:
            if edge.source in joined or edge.target in joined:
                joined |= {edge.source, edge.target}
    return joined


def require(topology: Topology, mode: str, encoding: Encoding | None) -> None:
    if reason := obstacle(topology, mode, encoding):
        raise UsageError(f"cannot answer the mode {mode}: {reason}")
