"""Expand a statement about edges into single edges, and check its options."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple

from pcgraph.errors import TopologyError
from pcgraph.topology import limits, modules
from pcgraph.topology.deferred import FAULTY
from pcgraph.topology.edge_table import EdgeTable
from pcgraph.topology.entries import Entries, Side, size_of
from pcgraph.topology.lookup import Stacks, members
from pcgraph.topology.masks import Mask, available_names
from pcgraph.topology.mistakes import Mistakes, Option, option_at
from pcgraph.topology.names import listed
from pcgraph.topology.options import is_module
from pcgraph.topology.parts import BACKWARD, FORWARD, OF_CONNECT, PRIOR, Edge, Group
from pcgraph.topology.regions import Block, Region, is_deferred, region_of

_TOO_MANY = f"a topology declares, tunes and prunes at most {limits.EDGES:,} edges each"
_WEIGHTLESS = "a residual edge has no weights, and takes only error=, delay= and scale="
_NO_MASK = "it needs mask="


class End(NamedTuple):
    """A group or a stack as written, with a NumPy index if it is sliced."""

    name: str
    slices: Sequence[object] = ()
    others: Sequence[End] = ()  # those after it in a list of sources


@dataclass(frozen=True)
class Statement:
    action: str  # declare, prune or tune
    form: str  # chain, bidirectional, residual, recurrent or assembly
    ends: Sequence[End]
    arrows: Sequence[str] = ()  # of a chain, one between each two ends
    options: Sequence[Option] = ()
    where: str = ""


class _Member(NamedTuple):
    group: str
    region: Region
    written: str
    others: tuple[str, ...] = ()  # the groups after it in a list of sources

    @property
    def groups(self) -> tuple[str, ...]:
        return self.group, *self.others


class _Ends(NamedTuple):
    source: _Member
    target: _Member
    reverse: bool = False  # the second edge of `<->` or `bidirectional`


class EdgeStatements:
    """Applies statements to an EdgeTable and records their mistakes."""

    def __init__(
        self,
        groups: dict[str, Group],
        stacks: Stacks,
        mistakes: Mistakes,
        read_masks: bool,
        limited: bool,
    ) -> None:
        self.table = EdgeTable(groups, read_masks)
        self._groups, self._stacks, self._mistakes = groups, stacks, mistakes
        # Groups and errors of statements that failed. Follow-on mistakes in them go unreported.
        self.doubtful_groups: set[str] = set()
        self.doubtful_errors: set[str] = set()
        self.tied_at: dict[tuple[str, str], object] = {}
        self.notes: list[str] = []
        self._limited = limited
        self._counts: Counter[str] = Counter()

    def apply(self, statement: Statement) -> None:
        ends = [self._members(end) for end in statement.ends]
        pairs: list[_Ends] = []
        with self._mistakes.at(statement.ends[0].name):
            pairs = self._pairs(statement, ends)
        options = self._checked(statement, pairs)
        if any(k not in options and option_at(statement.options, k) for k in ("delay", "connect")):
            pairs = []  # without that faulty option, the edge would cause other mistakes
        if not (all(ends) and pairs) and statement.action == "declare":
            self.doubtful_groups.update(member.group for end in ends for member in end)
            self.doubtful_errors.add(options.get("error", FORWARD))
            self.doubtful_errors.update([BACKWARD] * (statement.form == "bidirectional"))
        if not pairs:
            return
        with self._mistakes.at(statement.ends[0].name):
            self._counts[statement.action] += len(pairs) * len(_delays(options))
            if self._limited and self._counts[statement.action] > limits.EDGES:
                raise TopologyError(_TOO_MANY)
            if all(ends):
                self._drop_idle(statement, pairs, options)
            if where := option_at(statement.options, "tied"):
                self.tied_at.update({(k.source.group, k.target.group): where for k in pairs})
            for own in _delays(options):
                if statement.action != "declare":
                    self._change(statement, pairs, own)
                elif statement.form == "assembly" and "mask" in options and all(ends):
                    self._declare_masked(statement, pairs, own)
                else:
                    for pair in pairs:
                        self._declare(statement, pair, own)

    def _checked(self, statement: Statement, pairs: list[_Ends]) -> dict[str, Any]:
        """The valid options, with those that go to a module together under `options`."""
        own = [option for option in statement.options if modules.goes_to_module(option.key)]
        shared = [option for option in statement.options if not modules.goes_to_module(option.key)]
        options = self._mistakes.checked("edge", shared)
        if (named := option_at(shared, "connect")) and "connect" not in options:
            return options  # the kind is unknown, and so is what it takes
        kinds = {options["connect"]} if named else set()
        for pair in pairs if statement.action == "tune" and not named else ():
            with suppress(TopologyError):  # `_change` reports it
                kinds.add(self._selected(statement, pair, _delays(options)[0]).connect)
        weighted = statement.action != "prune" and statement.form != "residual"
        if not (weighted and (found := sorted(filter(is_module, kinds)))):
            return options | self._mistakes.checked("edge", own)
        values = modules.checked_options(found, own, named, self._mistakes)
        return options | ({"options": tuple(sorted(values.items()))} if values else {})

    def _selected(self, statement: Statement, pair: _Ends, options: dict[str, Any]) -> Edge:
        error = self._own_options(statement.form, pair, options).get("error")
        residual, delay = statement.form == "residual", options.get("delay")
        return self.table.select(pair.source.groups, pair.target.group, error, residual, delay)

    def _members(self, end: End) -> list[_Member]:
        if end.others:
            return self._listed([end._replace(others=()), *end.others])
        with self._mistakes.at(end.name):
            return [
                _Member(name, region_of(end.slices, name, self._groups[name].shape), end.name)
                for name in members(end.name, self._groups, self._stacks)
            ]
        return []

    def _listed(self, ends: Sequence[End]) -> list[_Member]:
        """The sources in `[a, b]`, as one member."""
        found = [self._members(end) for end in ends]
        if sliced := [end.name for end in ends if end.slices]:
            self._mistakes.add(sliced[0], "a module reads whole groups, so a list takes no slice")
        if sliced or not all(found):
            return []
        first, *others = (member for each in found for member in each)
        return [first._replace(others=tuple(member.group for member in others))]

    def _pairs(self, statement: Statement, ends: list[list[_Member]]) -> list[_Ends]:
        pairs = self._paired(statement, ends)
        if any(pair.target.others for pair in pairs):
            raise TopologyError("an edge has one target; a list is of sources, as in `[a, b] -> c`")
        return pairs

    def _paired(self, statement: Statement, ends: list[list[_Member]]) -> list[_Ends]:
        everyone = [member for end in ends for member in end]
        if statement.form == "assembly" and len(everyone) ** 2 > limits.EDGES:
            raise TopologyError(_TOO_MANY)
        if statement.form == "assembly":
            return [_Ends(source, target) for source, target in product(everyone, repeat=2)]
        if statement.form == "recurrent":
            return [_Ends(member, member) for member in everyone]
        if len(ends) == 1 == len(ends[0]) and statement.ends[0].name not in self._stacks:
            name = statement.ends[0].name
            raise TopologyError(f"an edge needs two ends, as in `{name} -> other`, or a stack")
        return list(self._chain(statement, ends))

    def _chain(self, statement: Statement, ends: list[list[_Member]]) -> Iterator[_Ends]:
        arrows = statement.arrows or ["->"]
        for index, end in enumerate(ends):
            # A stack's members are joined by the arrow before it, or after it if it is first.
            arrow = arrows[max(index - 1, 0)]
            before = ends[index - 1][-1:] if index and end else []
            for left, right in pairwise(before + end):
                source, target = (right, left) if arrow == "<-" else (left, right)
                yield _Ends(source, target)
                if arrow == "<->" and statement.form == "bidirectional":
                    self._mistakes.add(arrow, "`bidirectional` adds the way back itself; write ->")
                if statement.form == "bidirectional" or (arrow == "<->" and source != target):
                    yield _Ends(target, source, reverse=True)

    def _drop_idle(self, statement: Statement, pairs: list[_Ends], options: dict[str, Any]) -> None:
        """Record each option that this statement cannot use."""
        for key in list(options):
            if why := self._idle(statement, pairs, options, key):
                where = option_at(statement.options, key)
                self._mistakes.add(where, f"'{key}' has no effect here: {why}")
                del options[key]
        if options.get("error") == PRIOR:
            cause = "no edge can feed the error 'prior'; it comes from a group's prior="
            self._mistakes.add(option_at(statement.options, "error"), cause)
        if statement.action == "tune" and all(
            o.key in ("error", "delay") for o in statement.options
        ):
            raise TopologyError("`tune` needs an option to change, such as (lr_scale=0.1)")

    def _idle(
        self, statement: Statement, pairs: list[_Ends], options: dict[str, Any], key: str
    ) -> str | None:
        form, written = statement.form, {option.key for option in statement.options}
        declaring = statement.action == "declare"
        if key == "error":
            return "`bidirectional` feeds forward and backward" if form == "bidirectional" else None
        if key == "delay":
            return None
        if statement.action == "prune":
            return "`prune` takes only error= and delay=, which select the edge"
        if form == "residual" and key != "scale":
            return _WEIGHTLESS
        if key == "keep_sensory" and form != "assembly":
            return "it belongs on an `assembly`"
        if key == "keep_sensory" and "density" not in written:
            return "it says which edges density= thins, and none is given"
        if key == "density" and pairs and all(self._kept(form, k, options) for k in pairs):
            return "edges of sensory groups stay whole; add keep_sensory=false"
        if (
            key == "self_loops"
            and pairs
            and all(k.target.group not in k.source.groups for k in pairs)
        ):
            return "it is for an edge from a group to itself"
        if key == "self_loops" and not options[key] and options.get("delay"):
            return "with a delay, each neuron is always joined to itself"
        if declaring and (need := _unmet_need(key, options.get("connect"), "pool" in written)):
            return need
        if declaring and _needs_mask(key, options[key]) and "mask" not in written:
            return _NO_MASK
        if key == "offset" and form == "assembly":
            return "an assembly's mask covers all its neurons"
        return None

    def _kept(self, form: str, pair: _Ends, options: dict[str, Any]) -> bool:
        """Whether this edge of an assembly ignores `density`, as those of sensory groups do."""
        sensory = self._groups[pair.source.group].sensory or self._groups[pair.target.group].sensory
        return form == "assembly" and sensory and options.get("keep_sensory", True)

    def _own_options(self, form: str, pair: _Ends, options: dict[str, Any]) -> dict[str, Any]:
        own = options.copy()
        own.pop("keep_sensory", None)
        if "density" in own and self._kept(form, pair, options):
            del own["density"]
        if pair.target.group not in pair.source.groups:
            own.pop("self_loops", None)
        elif form == "assembly":
            own.pop("tied", None)
        if form == "bidirectional":
            own["error"] = BACKWARD if pair.reverse else FORWARD
        if pair.reverse and "mask" in own:
            own["transpose"] = not own.get("transpose", False)
        return own

    def _declare(self, statement: Statement, pair: _Ends, options: dict[str, Any]) -> None:
        source, target, _ = pair
        own = self._own_options(statement.form, pair, options)
        if statement.form == "residual":
            own |= {"residual": True, "connect": "one_to_one"}
        if source.region or target.region:
            own["blocks"] = (Block(source.region, target.region),)
        edge = Edge(source.group, target.group, others=source.others, where=statement.where, **own)
        try:
            if statement.form not in ("assembly", "recurrent") and self.table.is_empty(edge):
                hint = "" if edge.residual else "; add self_loops=true if that is meant"
                raise TopologyError(f"this edge would only join each neuron to itself{hint}")
            self.table.declare(edge)
        except TopologyError as error:
            self._record(statement, pair, error)

    def _record(self, statement: Statement, pair: _Ends, error: TopologyError) -> None:
        where: object = pair.source.written
        if "mask" in str(error):
            where = next((o.where for o in statement.options if o.key == "mask"), where)
        self._mistakes.add(where, str(error))

    def _declare_masked(
        self, statement: Statement, pairs: list[_Ends], options: dict[str, Any]
    ) -> None:
        """One N x N mask over all the neurons of an assembly: each edge gets its window of it."""
        everyone = list(dict.fromkeys(pair.source for pair in pairs))
        for member in everyone:
            if FAULTY in (self._groups[member.group].deferred_shape or ()):
                return
            if self._groups[member.group].shape is None or is_deferred(member.region):
                raise TopologyError(f"an assembly with a mask needs the shape of '{member.group}'")
        mask, transpose = options["mask"], options.get("transpose")
        try:
            entries, starts = self._matched(mask, everyone)
        except TopologyError as error:
            self._record(statement, pairs[0], error)
            return
        if starts and entries is not mask.readings[0]:  # an offset always takes the first reading
            options = options | {"mask": Mask.of(entries)}
        sides = {member: self._side(member) for member in everyone}
        for pair in pairs:
            first, second = (pair.target, pair.source) if transpose else pair[:2]
            offset = (starts[first], starts[second]) if starts else None
            if len(entries.window((sides[first], sides[second]), offset).rows):
                self._declare(statement, pair, options | {"offset": offset})

    def _side(self, member: _Member) -> Side:
        return self._groups[member.group].side(member.region)

    def _matched(self, mask: Mask, everyone: list[_Member]) -> tuple[Entries, dict[_Member, int]]:
        """The mask's reading, and where each member starts in it unless names say that."""
        sides = [self._side(member) for member in everyone]
        names = tuple(name for side in sides if isinstance(side, tuple) for name in side)
        if names and mask.readings[0].find(0, names) is not None:
            if unnamed := [m.group for m in everyone if not self._groups[m.group].names]:
                raise TopologyError(
                    f"the mask is matched by name, so '{unnamed[0]}' needs names= too; "
                    'names="*" takes the neurons that are left'
                )
            counts = Counter(names)
            if twice := [name for name in counts if counts[name] > 1]:
                raise TopologyError(f"the mask's neuron '{twice[0]}' is in two of these groups")
            if left := [name for name in available_names([mask]) if name not in counts]:
                self.notes.append(
                    f"the assembly leaves out these neurons of its mask: {listed(left)}"
                )
            return mask.among(names), {}
        sizes = [*map(size_of, sides)]
        entries = mask.among(sum(sizes))
        starts = dict(zip(everyone, accumulate(sizes, initial=0), strict=False))
        for (member, start), size in zip(starts.items(), sizes, strict=True):
            self.table.name_neurons(member.group, member.region, entries.names[0][start:][:size])
        named = entries.names[0] and all(self._groups[m.group].names for m in everyone)
        return entries, {} if named and not names else starts

    def _change(self, statement: Statement, pairs: list[_Ends], options: dict[str, Any]) -> None:
        for pair in pairs:
            own = self._own_options(statement.form, pair, options)
            own = {key: own[key] for key in own if key not in ("error", "delay")}
            ends = *pair.source.groups, pair.target.group
            try:
                edge = self._selected(statement, pair, options)
            except TopologyError as error:
                if self.doubtful_groups.isdisjoint(ends):
                    self._record(statement, pair, error)
                continue
            block = Block(pair.source.region, pair.target.region)
            try:
                if statement.action == "prune":
                    self.table.prune(edge, block)
                else:
                    _check_tunable(edge, own)
                    self.table.tune(edge, block, own)
            except TopologyError as error:
                self._record(statement, pair, error)


def _delays(options: dict[str, Any]) -> list[dict[str, Any]]:
    """The options of each edge that a list of delays stands for."""
    listed = options.get("delay")
    return [options | {"delay": n} for n in listed] if isinstance(listed, tuple) else [options]


def _needs_mask(key: str, value: Any) -> bool:
    return key in ("transpose", "offset") or (key, value) == ("init", "mask")


def _unmet_need(key: str, connect: str | None, pooled: bool) -> str | None:
    if OF_CONNECT.get(key, connect) != connect:
        return f"it needs connect={OF_CONNECT[key]}"
    return "it needs pool=" if key == "pool_size" and not pooled else None


def _check_tunable(edge: Edge, options: dict[str, Any]) -> None:
    tuned = replace(edge, **options)
    if "options" in options and not tuned.is_module:
        key = options["options"][0][0]
        raise TopologyError(
            f"'{key}' goes to a module here, and {edge.ends} is none; tune it apart"
        )
    for key in options:
        if edge.residual and key != "scale":
            raise TopologyError(f"'{key}' has no effect here: {_WEIGHTLESS}")
        if need := _unmet_need(key, tuned.connect, bool(tuned.pool)):
            raise TopologyError(f"'{key}' has no effect here: {need}")
        if _needs_mask(key, options[key]) and tuned.mask is None:
            raise TopologyError(f"'{key}' has no effect here: {_NO_MASK}")
