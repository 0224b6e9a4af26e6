"""A topology under construction. The parser and the Builder both feed it their statements."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from pcgraph.errors import TopologyError, unknown
from pcgraph.topology import limits
from pcgraph.topology import options as checks
from pcgraph.topology.constraints import check_bound, check_prior
from pcgraph.topology.deferred import FAULTY, Deferred
from pcgraph.topology.edge_statements import EdgeStatements, Statement
from pcgraph.topology.lookup import Stacks, members, paths
from pcgraph.topology.masks import Mask, available_names, known_names
from pcgraph.topology.mistakes import Mistakes, Option, option_at
from pcgraph.topology.names import Names, check_known, is_wildcard, select
from pcgraph.topology.notes import idle_options
from pcgraph.topology.parts import PRIOR, Edge, Error, Group
from pcgraph.topology.regions import Shape
from pcgraph.topology.structure import Structure
from pcgraph.topology.ties import partner


class Declared(NamedTuple):
    """One name in a `sensory`, `neurons` or `layers` statement."""

    name: str
    shape: Sequence[Any] | None = None
    depth: Any = None


class _ErrorLine(NamedTuple):
    name: str
    owner: str | None
    options: Sequence[Option]
    among: Sequence[str]  # if the line is in a block, the groups of that copy


class Draft:
    """Takes statements, and records mistakes instead of raising them."""

    def __init__(self, read_masks: bool, limited: bool = True) -> None:
        self._read_masks = read_masks
        self.mistakes = Mistakes()
        self.groups: dict[str, Group] = {}
        self.stacks = Stacks()
        self._edges = EdgeStatements(self.groups, self.stacks, self.mistakes, read_masks, limited)
        self._errors: list[_ErrorLine] = []
        self._settings: dict[str | None, list[Option]] = {}  # by mode; None is `train`
        self._group_options: list[tuple[list[str], dict[str, Any]]] = []
        self._masks: dict[str, dict[Mask, None]] = {}  # the files on each group's edges, in order
        self._named: set[str] = set()  # the neurons that groups have taken

    def announce(self, mask: Mask, groups: Sequence[str]) -> None:
        """Tell of a mask file before its groups are added, so that `names=` can pick from it."""
        for group in groups:
            self._masks.setdefault(group, {})[mask] = None

    def add_groups(self, kind: str, items: Sequence[Declared], options: Sequence[Option]) -> None:
        values = self.mistakes.checked("group", options)
        sensory = kind == "sensory"
        for key in ("field", "range", "before"):
            if not sensory and values.pop(key, None):
                cause = f"'{key}' has no effect here: only a `sensory` group takes data"
                self.mistakes.add(option_at(options, key), cause)
        with self.mistakes.at(option_at(options, "nonnegative")):
            check_bound(values)
        defaults: dict[str, Any] = {
            "sensory": sensory,
            "activation": "identity" if sensory else "relu",
        }
        added, wanted = [], values.pop("names", None)
        where = next((option.where for option in options if option.key == "names"), None)
        for item in items:
            shape: Shape | None = (FAULTY,)
            names = None
            with self.mistakes.at(where):
                names = wanted and self._neuron_names(kind, item, wanted)
            if names and not item.shape:
                item = item._replace(shape=[len(names)])
            with self.mistakes.at(item.name):
                if names or not option_at(options, "names"):
                    shape = _checked_shape(kind, item)
            deferred = shape if shape and any(isinstance(n, Deferred) for n in shape) else None
            with self.mistakes.at(item.name):
                for name in self._new_groups(kind, item):
                    known = None if deferred else shape
                    self.groups[name] = Group(
                        name, known, names=names, deferred_shape=deferred, **defaults | values
                    )
                    self.stacks.add(name)
                    added.append(name)
        self._group_options.append((added, values))

    def _neuron_names(self, kind: str, item: Declared, wanted: Names) -> Names:
        if kind == "layers":
            raise TopologyError("a stack takes no names=; declare its members as `neurons`")
        # Printed text has shapes and no wildcards, so a saved model opens no file here.
        opened = self._read_masks or not item.shape or any(map(is_wildcard, wanted))
        masks = self._masks.get(str(item.name), {}) if opened else {}
        names = select(wanted, available_names(masks), self._named)
        check_known(names, known_names(masks))
        self._named.update(names)
        if item.shape and (size := prod(_checked_shape(kind, item) or ())) != len(names):
            raise TopologyError(f"'{item.name}' has {size:,} neurons, but {len(names):,} names")
        return names

    def check_new(self, name: str) -> str:
        """The name of a new group, stack or use of a block. It may be a path, as `a.1.b` is."""
        first, *rest = name.split(".") if isinstance(name, str) else [name]
        if len(rest) > 2 * limits.NESTING:
            raise TopologyError(f"a name has at most {2 * limits.NESTING} dots")
        if rest and rest[-1].isdecimal():
            raise TopologyError(f"only `layers` makes a name that ends in a number, like '{name}'")
        for part in (first, *(part for part in rest if not part.isdecimal())):
            checks.name(part, "a group's name")
        name = unicodedata.normalize("NFC", str(name))
        taken = [path for path in paths(name) if path in self.groups or path in self.stacks]
        if taken or name in self.stacks.after:
            raise TopologyError(f"the group '{[*taken, name][0]}' is declared twice")
        return name

    def _new_groups(self, kind: str, item: Declared) -> list[str]:
        name = self.check_new(item.name)
        if kind == "sensory":
            checks.name(name, "a sensory group's name")
        depth = 1
        with self.mistakes.at(item.name):
            depth = _checked_depth(kind, item)
        if len(self.groups) + depth > limits.GROUPS:
            raise TopologyError(f"a topology has at most {limits.GROUPS:,} groups")
        if kind != "layers":
            return [name]
        return [f"{name}.{index + 1}" for index in range(depth)]

    def add_edges(self, statement: Statement) -> None:
        self._edges.apply(statement)

    def set_error(
        self, name: str, group: str | None, options: Sequence[Option], among: Sequence[str] = ()
    ) -> None:
        self._errors.append(_ErrorLine(name, group, options, among))

    def set_options(self, mode: str | None, options: Sequence[Option]) -> None:
        """The options of a mode, or of `train` if `mode` is None. Several statements add up."""
        self._settings.setdefault(mode, []).extend(options)

    def finish(self) -> Structure:
        """The topology, which is valid only if there are no `mistakes`."""
        if not self.groups and not self.mistakes:
            self.mistakes.add(None, "there are no groups; start with, say, `sensory image, label`")
        edges = tuple(map(_without_unused_weights, self._edges.table.edges()))
        for edge in (edge for edge in edges if edge.tied):
            with self.mistakes.at(self._edges.tied_at.get((edge.source, edge.target))):
                reverse = self._edges.table.between(edge.target, edge.source)
                partner(edge, map(_without_unused_weights, reverse))
        errors = self._resolved_errors(edges)
        known = {name for _, name in errors}
        settings = {
            mode: self._resolved_settings(mode, options, known)
            for mode, options in self._settings.items()
        }
        train = settings.pop(None, {})
        modes = {str(mode): values for mode, values in settings.items() if values}
        notes = tuple(idle_options(self._group_options, edges, errors, train, modes))
        notes += tuple(self._edges.notes)
        return Structure(self.groups, edges, errors, train, modes, notes)

    def _resolved_errors(self, edges: Sequence[Edge]) -> dict[tuple[str, str], Error]:
        fed: dict[str, set[str]] = {name: set() for name in self.groups}
        for edge in edges:
            fed[edge.target].add(edge.error)
        for group in self.groups.values():
            fed[group.name].update([PRIOR] if group.prior else [])
        stated: dict[tuple[str, str], dict[str, Any]] = {}
        places: dict[tuple[str, str], object] = {}
        seen: set[tuple[str, str | None, str, int]] = set()
        for name, owner, options, among in sorted(self._errors, key=self._narrowness):
            values = self.mistakes.checked("error", options)
            if (precision := values.get("precision")) is not None:
                number = None if isinstance(precision, str) else precision
                values = {"learned": precision == "learned", **values, "precision": number}
            if not options:
                self.mistakes.add(name, "an `error` line needs an option, such as (precision=1)")
            if any((name, owner, key, id(among)) in seen for key in values):
                self.mistakes.add(name, f"the options of the error '{name}' are given twice")
            seen.update((name, owner, key, id(among)) for key in values)
            for holder in self._holders(name, owner, fed, among):
                stated.setdefault((holder, str(name)), {}).update(values)
                places[holder, str(name)] = name
        errors = {
            (group, name): Error(group, name, **stated.get((group, name), {}))
            for group, names in fed.items()
            for name in sorted(names, key=lambda name: (name != "forward", name == PRIOR, name))
        }
        for key, where in places.items():
            with self.mistakes.at(where):
                check_prior(errors[key], self.groups[key[0]])
                _check_error(errors[key], self.groups[key[0]])
        return errors

    def _narrowness(self, line: _ErrorLine) -> tuple[int, int]:
        """A line about one group overrides one about a stack, then a block, and then about all."""
        if line.owner is None:
            return 0, -len(line.among or self.groups) - (not line.among)
        return 1 + (line.owner not in self.stacks), 0

    def _holders(
        self, error: str, owner: str | None, fed: Mapping[str, set[str]], among: Sequence[str]
    ) -> Iterator[str]:
        """The groups that an `error` line is about."""
        with self.mistakes.at(owner):
            groups = (
                (among or list(fed)) if owner is None else members(owner, self.groups, self.stacks)
            )
            known = set().union(*(fed[group] for group in groups))
            self._check_error_name(error, error, known, owner)
            yield from (group for group in groups if error in fed[group])

    def _check_error_name(
        self, where: object, name: str, known: set[str], owner: str | None = None
    ) -> None:
        if name not in known and name not in self._edges.doubtful_errors:
            holder = f"'{owner}'" if owner else "the network"
            cause = unknown("error", name, sorted(known)) if known else f"no edge enters {holder}"
            self.mistakes.add(where, f"{cause} (in {holder})" if owner and known else cause)

    def _resolved_settings(
        self, mode: str | None, options: Sequence[Option], errors: set[str]
    ) -> dict[str, Any]:
        values = self.mistakes.checked("train" if mode is None else "mode", options)
        for key, _, where in options:
            if key in ("cue", "order", "clamp", "read") and key in values:
                values[key] = self._named_groups(values[key], where)
        for key in values.get("precision", ()):
            (name, _, owner), where = key.partition("."), option_at(options, f"precision.{key}")
            self._check_error_name(where, name, errors)
            self._named_groups([owner] if owner else [], where)
        if mode is not None and mode not in checks.MODES:
            with self.mistakes.at(mode):
                checks.name(mode, "a mode's name")
                if mode == "all":
                    raise TopologyError("'all' stands for every mode, so it cannot name one")
                if not {"clamp", "read"} <= {option.key for option in options}:
                    cause = unknown("mode", mode, checks.MODES)
                    raise TopologyError(f"{cause} (a new mode needs both clamp= and read=)")
                if values.get("read") == () and not self.mistakes:
                    raise TopologyError("a mode needs a group to read")
        return values

    def _named_groups(self, names: Sequence[str], where: object) -> tuple[str, ...]:
        groups: list[str] = []
        for name in names:
            with self.mistakes.at(where):
                groups += members(name, self.groups, self.stacks)
        return tuple(dict.fromkeys(groups))


def _without_unused_weights(edge: Edge) -> Edge:
    return replace(edge, mask=edge.mask.unweighted) if edge.mask and edge.init != "mask" else edge


def _check_error(error: Error, group: Group) -> None:
    if error.loss == "squared":
        return
    what = f"loss={error.loss} on '{group.name}'"
    if error.learned:
        raise TopologyError(f"{what} has no variance, so its precision cannot be learned")
    if error.loss not in checks.LOSSES:
        return
    if error.activation != "identity":
        raise TopologyError(f"{what} makes its own prediction, so it takes no activation=")
    if group.range != Group.range:
        raise TopologyError(f"{what} compares probabilities, so its range must be [0, 1]")
    if error.loss != "bernoulli" and group.shape and group.size == 1:
        raise TopologyError(f"{what} has only one neuron to choose from; use loss=bernoulli")
    if error.loss == "cross_entropy" and group.shape and group.shape[-1] == 1:
        raise TopologyError(f"{what} is a softmax along the last axis, which has only one neuron")


def _checked_shape(kind: str, item: Declared) -> Shape | None:
    if item.shape is None and kind == "sensory":
        return None
    if not item.shape:
        raise TopologyError(f"'{item.name}' needs a size, as in {item.name}[256]")
    if len(item.shape) > limits.AXES:
        raise TopologyError(f"a shape has at most {limits.AXES} axes")
    shape = tuple(checks.count(length, f"the size of '{item.name}'") for length in item.shape)
    if prod(shape) > limits.GROUP_NEURONS:
        raise TopologyError(
            f"'{item.name}' has {prod(shape):,} neurons; the limit is {limits.GROUP_NEURONS:,}"
        )
    return shape


def _checked_depth(kind: str, item: Declared) -> int:
    if kind != "layers":
        if item.depth is not None:
            raise TopologyError(f"only `layers` takes a depth, as in `layers {item.name}[64] * 3`")
        return 1
    if item.depth is None:
        raise TopologyError(f"a stack needs a depth, as in `layers {item.name}[64] * 3`")
    if isinstance(item.depth, Deferred):
        raise TopologyError("a stack's depth cannot depend on the data's shape")
    return checks.count(item.depth, f"the depth of '{item.name}'")
