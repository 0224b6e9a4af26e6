"""A topology while its open options are being decided, and how to open them again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pcgraph.errors import UsageError
from pcgraph.topology import Decision, Edge, Error, Topology
from pcgraph.topology.options import checked

MAIN_OPTIONS = ("settle", "hide", "solver", "steps", "step_size", "lr", "weight_decay", "epochs")
"""The options of `train` whose defaults a reader needs in order to compare two runs."""


class Resolution:
    """Each `decide` method leaves alone an option that has a value, so what a user wrote stays."""

    def __init__(self, topology: Topology, keywords: Mapping[str, Any]) -> None:
        self.topology = topology
        self.errors, self._edges = dict(topology.errors), {e.key: e for e in topology.edges}
        self.modes = {name: dict(line) for name, line in topology.modes.items()}
        self._owners: dict[Decision, list[str]] = {}
        given = checked("train", keywords)
        if not isinstance(given.get("start", ""), str):
            raise UsageError("in training, start must be sweep, zeros or random")
        for option in given.keys() & {"cue", "order"}:
            stacks = topology.stacks
            names = (stacks.get(name) or [topology.group(name).name] for name in given[option])
            given[option] = tuple(name for members in names for name in members)
        for option in given:
            written = topology.train.get(option)
            self._note(Decision("train", (), option, "given to the Trainer", written=written))
        self.train = {k: v for k, v in {**topology.train, **given}.items() if v != "auto"}
        self.given = frozenset(self.train)

    def _note(self, decision: Decision, *owners: str) -> None:
        self._owners.setdefault(decision, []).extend(owners)

    def decide(self, option: str, value: Any, reason: str, *, follows: str | bool = False) -> Any:
        """An option of `train`. `follows`: whether it depends on a user's choice, or on which."""
        if option not in self.train:
            self.train[option] = value
            if isinstance(follows, str):
                follows = not self.given.isdisjoint(follows.split())
            self._note(Decision("train", (), option, reason, follows))
        return self.train[option]

    def decide_mode(self, name: str, options: Mapping[str, Any], reason: str) -> None:
        line = self.modes.setdefault(name, {})
        for option in (option for option in options if option not in line):
            line[option] = options[option]
            self._note(Decision("mode", (), option, reason), name)

    def decide_error(self, error: Error, option: str, value: float, reason: str) -> None:
        key = error.group, error.name
        if getattr(self.errors[key], option) is None:
            self.errors[key] = replace(self.errors[key], **{option: value})  # type: ignore[arg-type]
            self._note(Decision("error", (), option, reason), error.label)

    def decide_init(self, edge: Edge, deviation: float, reason: str) -> None:
        if edge.init is None and not edge.residual:
            self._edges[edge.key] = replace(edge, init=deviation)
            self._note(Decision("edge", (), "init", reason))

    def result(self) -> Topology:
        new = (replace(each, owners=tuple(owners)) for each, owners in self._owners.items())
        return replace(
            self.topology,
            edges=tuple(self._edges.values()),
            errors=self.errors,
            train=self.train,
            modes=self.modes,
            decisions=(*self.topology.decisions, *new),
        )


def unresolved(topology: Topology) -> Topology:
    """As its file had it, but for the values from which its parameters have already been made."""
    errors = {error.label: error for error in topology.errors.values()}
    lines = {name: dict(line) for name, line in {"": topology.train, **topology.modes}.items()}
    kept = []
    for decision in reversed(topology.decisions):
        option = decision.option
        if decision.kind == "edge":
            kept.append(decision)
        elif decision.kind == "error":
            if learned := tuple(label for label in decision.owners if errors[label].learned):
                kept.append(replace(decision, owners=learned))
            for label in (label for label in decision.owners if not errors[label].learned):
                errors[label] = replace(errors[label], **{option: None})  # type: ignore[arg-type]
        else:
            for line in (lines[name] for name in decision.owners or [""]):
                line.pop(option, None)
                line |= (
                    checked("train", {option: decision.written})
                    if decision.written is not None
                    else {}
                )
    return replace(
        topology,
        errors={(error.group, error.name): error for error in errors.values()},
        train=lines.pop(""),
        modes={name: line for name, line in lines.items() if line},
        decisions=tuple(reversed(kept)),
    )


def inherited(topology: Topology, trained: Topology) -> Topology:
    """`topology` with its open options as they were for the weights of `trained`."""
    r, reason = Resolution(unresolved(topology), {}), "as the loaded weights were trained"
    for option, value in trained.train.items():
        r.decide(option, value, reason)
    for name, line in trained.modes.items():
        r.decide_mode(name, line, reason)
    for error in trained.errors.values():
        for option in ("precision", "query_precision"):
            r.decide_error(error, option, getattr(error, option), reason)
    return r.result()
