"""Options that are valid, but that have no effect in the network they ended up in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pcgraph.topology.parts import Edge

# (option, its value) -> the options that it leaves unused
_UNUSED_WITH = {
    ("rule", "zil"): ("steps", "step_size", "state_momentum", "start"),
    ("optimizer", "sgd"): ("eps",),
}
_UNUSED_IN_MODE = {
    **dict.fromkeys(("classify", "predict", "recall", "complete"), ("read", "noise", "rounds")),
    "generate": ("clamp", "read", "keep", "part", "noise", "rounds"),
    "denoise": ("clamp", "read", "keep", "part"),
}


def idle_options(
    group_statements: Sequence[tuple[list[str], Mapping[str, Any]]],
    edges: Sequence[Edge],
    errors: Iterable[tuple[str, str]],
    train: Mapping[str, Any],
    modes: Mapping[str, Mapping[str, Any]],
) -> Iterator[str]:
    """These are no mistakes, since one `--set` or `prune` can cause them in a sound file."""
    sources = {edge.source for edge in edges if not edge.residual}
    predicted = {group for group, _ in errors}
    for names, options in group_statements:
        listed = ", ".join(names)
        if options.get("activation", "identity") != "identity" and sources.isdisjoint(names):
            yield f"'activation' has no effect on {listed}: it acts on edges that leave a group"
        if options.get("bias") and predicted.isdisjoint(names):
            yield f"'bias' has no effect on {listed}: no edge enters it"
    for (option, value), unused in _UNUSED_WITH.items():
        if train.get(option) == value:
            yield from (f"'{k}' has no effect with {option}={value}" for k in unused if k in train)
    for mode, unused in _UNUSED_IN_MODE.items():
        given = modes.get(mode, ())
        yield from (f"'{k}' has no effect in the mode {mode}" for k in unused if k in given)
