"""Options that are valid, but that have no effect in the network they ended up in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pcgraph.topology.modules import near_misses
from pcgraph.topology.parts import Edge

_OF_RELAXING = ("steps", "step_size", "state_momentum", "start", "solver", "nudge", "centred")
_OF_SETTLING = ("order", "guess_weight", "settle_tolerance")
# (option, its value) -> the options that it leaves unused
_UNUSED_WITH = {
    ("rule", "zil"): _OF_RELAXING,
    ("rule", "backprop"): _OF_RELAXING,
    ("settle", 0): _OF_SETTLING,
    ("optimizer", "sgd"): ("eps",),
}
_UNUSED_IN_MODE = {
    **dict.fromkeys(("classify", "predict", "recall", "complete"), ("read", "noise", "rounds")),
    "generate": ("clamp", "read", "keep", "part", "noise", "rounds"),
    "denoise": ("clamp", "read", "keep", "part"),
    "impute": ("clamp", "read", "keep", "part", "noise", "rounds"),
}


def idle_options(
    group_statements: Sequence[tuple[list[str], Mapping[str, Any]]],
    edges: Sequence[Edge],
    errors: Iterable[tuple[str, str]],
    train: Mapping[str, Any],
    modes: Mapping[str, Mapping[str, Any]],
) -> Iterator[str]:
    """These are notes, not mistakes: one `--set` or `prune` can cause them in a correct file."""
    sources = {source for edge in edges if not edge.residual for source in edge.sources}
    predicted = {group for group, _ in errors}
    for names, options in group_statements:
        listed = ", ".join(names)
        if options.get("activation", "identity") != "identity" and sources.isdisjoint(names):
            yield f"'activation' has no effect on {listed}: it acts on edges that leave a group"
        if options.get("top_k", 1) < 1 and sources.isdisjoint(names):
            yield f"'top_k' has no effect on {listed}: it acts on edges that leave a group"
        if "excitatory" in options and sources.isdisjoint(names):
            yield f"'excitatory' has no effect on {listed}: it acts on edges that leave a group"
        if options.get("bias") and predicted.isdisjoint(names):
            yield f"'bias' has no effect on {listed}: no edge enters it"
    yield from near_misses(edges)
    for (option, value), unused in _UNUSED_WITH.items():
        if train.get(option) == value:
            yield from (f"'{k}' has no effect with {option}={value}" for k in unused if k in train)
    for mode, unused in _UNUSED_IN_MODE.items():
        given = modes.get(mode, ())
        yield from (f"'{k}' has no effect in the mode {mode}" for k in unused if k in given)
    for mode, given in modes.items():
        if "samples" in given and mode != "generate":
            yield f"'samples' has no effect in the mode {mode}"
    for place, given in {"train": train, **{f"the mode {m}": v for m, v in modes.items()}}.items():
        if (
            given.get("solver", "langevin" * ("samples" in given)) != "langevin"
            and given.get("rule") != "contrastive"
        ):
            idle = (key for key in ("temperature", "seed") if key in given)
            yield from (f"'{key}' has no effect in {place} without solver=langevin" for key in idle)
