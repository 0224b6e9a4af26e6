"""Which modes a run answers, and which of its options reach each."""

import logging
from typing import Any

from pcgraph.data import Encoding
from pcgraph.errors import UsageError
from pcgraph.experiment.options import RunOptions, flag
from pcgraph.modes.needs import mode_names, obstacle, require
from pcgraph.topology import Topology
from pcgraph.topology.options import MODES

_FROM_A_PART = ("recall", "complete")
_HALF = 0.5


def choose_modes(topology: Topology, asked: list[str], encoding: Encoding) -> list[str]:
    """Refuse an asked mode that cannot be answered. With none asked, choose the natural one."""
    for name in asked:
        if name != "all":
            require(topology, name, encoding)
    if asked and "all" not in asked:
        return asked
    classes = encoding.classes is not None
    unfit = "predict" if classes else "classify"
    reasons = {name: obstacle(topology, name, encoding) for name in mode_names(topology)}
    possible = [name for name, reason in reasons.items() if name != unfit and not reason]
    if not possible:
        require(topology, "classify", encoding)
    if not asked:
        return ["predict"] if "predict" in possible else possible[:1]
    for name, reason in reasons.items():
        if reason and (name != "predict" or not classes):
            logging.getLogger("pcgraph").warning("skipping %s: %s", name, reason)
    return possible


def mode_keywords(
    topology: Topology, modes: list[str], options: RunOptions
) -> dict[str, dict[str, Any]]:
    """The keywords of each mode. An option that would reach none is a mistake."""
    # Beside recall or complete, --keep must not lower the accuracy of classify unasked.
    hiding = [mode for mode in modes if mode in _FROM_A_PART] or [
        mode
        for mode in modes
        if mode in ("classify", "predict") or _clamps_the_input(topology, mode)
    ]
    reach = {"keep": hiding, "part": hiding, "noise": [m for m in modes if m == "denoise"]}
    reach["samples"] = [mode for mode in modes if mode == "generate"]
    keywords: dict[str, dict[str, Any]] = {mode: {"batch": options.test_batch} for mode in modes}
    for name, reached in reach.items():
        value = getattr(options, name)
        if value is not None and not reached:
            raise UsageError(f"{flag(name)} has no effect on the mode {', '.join(modes)}")
        for mode in reached if value is not None else ():
            keywords[mode][name] = value
    for mode in hiding if options.part else ():
        if mode not in _FROM_A_PART and "keep" not in topology.modes.get(mode, {}):
            keywords[mode].setdefault("keep", _HALF)
    return keywords


def _clamps_the_input(topology: Topology, mode: str) -> bool:
    return mode not in MODES and topology.input in topology.modes[mode].get("clamp", ())
