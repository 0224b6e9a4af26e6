"""From a syntax tree, with overrides and the data's shapes, to a Topology."""

from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from lark import Token, Tree

from pcgraph.errors import TopologyError, unknown
from pcgraph.language import syntax
from pcgraph.language.blocks import Blocks, Statements
from pcgraph.language.scopes import Inside, full_name
from pcgraph.language.source import Override, Source
from pcgraph.language.values import Evaluator, Word
from pcgraph.topology import Topology
from pcgraph.topology import options as checks
from pcgraph.topology.deferred import FAULTY
from pcgraph.topology.draft import Declared, Draft
from pcgraph.topology.edge_statements import End, Statement
from pcgraph.topology.masks import Mask
from pcgraph.topology.mistakes import Option, TooManyMistakes
from pcgraph.topology.options import Kind
from pcgraph.topology.statements import as_shape
from pcgraph.topology.structure import Structure

_NAMING_OPTIONS = ("cue", "order", "clamp", "read", "error", "field", "names")


def compile_source(
    source: Source, params: Mapping[str, Any], shapes: Mapping[str, Any], folder: Path | None
) -> Topology:
    """With a `folder`, mask files are read from it now. Without one, they are read when used."""
    tree, _ = syntax.read(source)
    compiler = _Compiler(tree.children, params, shapes, folder, source)
    with suppress(TooManyMistakes):
        structure = compiler.run()
    if compiler.draft.mistakes:
        raise source.error(compiler.draft.mistakes)
    return Topology.of(structure)


class _Compiler:
    def __init__(
        self,
        statements: list[Tree[Any]],
        overrides: Mapping[str, Any],
        shapes: Mapping[str, Any],
        folder: Path | None,
        source: Source,
    ) -> None:
        self.draft = Draft(read_masks=folder is not None, limited=source.limited)
        self._source = source
        self._statements, self._folder = statements, folder
        self._overrides, self._shapes = dict(overrides), dict(shapes)
        self._values = Evaluator(self.draft, statements)  # of the file or copy being compiled
        self._masks: dict[str, Mask] = {}
        self._later: list[tuple[Statements, Evaluator, list[str]]] = []
        self._own_groups: list[str] = []

    def run(self) -> Structure:
        self._blocks = Blocks(self._statements, self.draft, self._values)
        self._declare([s for s in self._statements if s.data != "block"], self._values)
        for statements, values, own_groups in self._later:  # the file's own come last
            self._values, self._own_groups = values, own_groups
            self._compile(statements)
        for key in self._overrides:
            self._override(key)
        for name in self._shapes:
            sensory = [group.name for group in self.draft.groups.values() if group.sensory]
            self.draft.mistakes.add(None, f"shapes: {unknown('sensory group', name, sensory)}")
        return self.draft.finish()

    def _declare(self, statements: Statements, values: Evaluator) -> None:
        """The params and groups of the file, or of a copy of a block. The rest is for later."""
        # Groups go before edges, so that an edge may name a group declared below it. But `names=`
        # picks from the edges' mask files, so those go first, with the params that may name them.
        strings, groups, others = [], [], []
        for statement in statements:
            if statement.data == "param" and _is_string(statement.children[1]):
                strings.append(statement)
            elif statement.data in ("param", "groups", "use"):
                groups.append(statement)
            else:
                others.append(statement)
        outer, self._values, before = self._values, values, len(self.draft.groups)
        self._compile(strings)
        for edges in (statement for statement in others if statement.data == "edges"):
            self._announce(*edges.children[1:])
        self._compile(groups)
        own = [*islice(reversed(self.draft.groups), len(self.draft.groups) - before)]
        self._later.append((others, values, own))
        self._values = outer

    def _use(self, *parts: Any) -> None:
        for statements, values in self._blocks.copies(self._values, *parts):
            self._declare(statements, values)

    def _compile(self, statements: list[Tree[Any]]) -> None:
        for statement in statements:
            getattr(self, f"_{statement.data}")(*statement.children)

    def _announce(self, body: Any, options: Any) -> None:
        for key, node in (option.children for option in (options.children if options else ())):
            if key == "mask" and (_is_string(node) or node in self._values.params):
                mask = self._mask(self._values.value(node))
                if isinstance(mask, Mask) and not mask.embedded:
                    ends = [str(full_name(end.children[0])) for end in body.find_data("end")]
                    self.draft.announce(mask, ends)

    def _param(self, name: Token, node: Any) -> None:
        with self.draft.mistakes.at(name):
            if name in self._values.params.maps[0]:
                raise TopologyError(f"the param '{name}' is declared twice")
            if name not in checks.KEYWORDS:  # `param mode` is harmless: no statement starts with it
                checks.name(name, "a param's name")
            value = self._values.value(node)
            if name in self._overrides and not isinstance(name, Inside):
                value = self._overriding(name.value)
            self._values.params[name.value] = value

    def _groups(self, kind: Token, *declared: Any) -> None:
        waiting = []
        for item in declared:
            name, shape, depth, options = item.children
            depth = None if depth is None else self._values.number(depth)
            sizes = shape and self._values.sizes(shape.children)
            if kind == "sensory" and name in self._shapes:
                sizes = sizes or as_shape(self._shapes[name])
                del self._shapes[name]
            waiting.append(Declared(full_name(name), sizes, 1 if depth is FAULTY else depth))
            if options is not None or item is declared[-1]:
                self.draft.add_groups(kind.value, waiting, self._options("group", options))
                waiting = []

    def _edges(self, action: Token | None, body: Any, options: Tree[Any] | None) -> None:
        keyword, *items = body.children
        ends = [self._end(item) for item in items if not isinstance(item, Token)]
        arrows = [item for item in items if isinstance(item, Token)]
        if not (action or keyword or arrows):
            word = ends[0].name
            known = word in self.draft.groups or word in self.draft.stacks
            cause = f"an edge needs two ends, as in `{word} -> other`"
            self.draft.mistakes.add(
                word, cause if known else unknown("statement", word, checks.KEYWORDS)
            )
            return
        form, listed = str(keyword or "chain"), self._options("edge", options)
        where = self._source.place(ends[0].name)
        self.draft.add_edges(Statement(str(action or "declare"), form, ends, arrows, listed, where))

    def _end(self, end: Any) -> End:
        if end.data == "sources":
            first, *others = map(self._end, end.children)
            return first._replace(others=others)
        name, *axes = end.children

        def bound(node: Any) -> Any:
            return None if node is None else self._values.number(node)

        sliced = [isinstance(axis, Tree) and axis.data == "slice" for axis in axes]
        index = [
            slice(*map(bound, axis.children)) if is_slice else bound(axis)
            for axis, is_slice in zip(axes, sliced, strict=True)
        ]
        return End(full_name(name), index)

    def _error(self, name: Token, group: Token | None, options: Tree[Any] | None) -> None:
        among = self._own_groups if isinstance(name, Inside) else ()
        listed = self._options("error", options, "" if group or among else f"error.{name}.")
        if listed or not (options and options.children):
            self.draft.set_error(name, group and full_name(group), listed, among)

    def _train(self, options: Tree[Any]) -> None:
        self.draft.set_options(None, self._options("train", options, "train."))

    def _mode(self, name: Token, options: Tree[Any]) -> None:
        if name.lower() in checks.RESERVED_MODES:
            name = name.update(value=name.lower())
        self.draft.set_options(name, self._options("mode", options, f"mode.{name}."))

    def _options(self, kind: Kind, options: Any, prefix: str = "") -> list[Option]:
        """Leaves out the options that are overridden, and those whose value is a mistake."""
        listed = []
        for option in options.children if options else ():
            key, node = option.children
            value = self._values.value(node, names=key in _NAMING_OPTIONS)
            where = syntax.first_token(node)
            if isinstance(value, Word) and self._is_misspelt_param(kind, key, value):
                self.draft.mistakes.add(where, self._values.unknown_param(value))
            elif value is not FAULTY and not (prefix and prefix + key in self._overrides):
                listed.append(Option(key, self._mask(value) if key == "mask" else value, where))
        return listed

    def _is_misspelt_param(self, kind: Kind, key: str, word: Word) -> bool:
        if key not in checks.OPTIONS[kind] or word in self._values.params:
            return False
        try:
            checks.check_into({}, kind, key, word)
        except TopologyError:
            return bool(get_close_matches(word, self._values.known, cutoff=0.7))
        return False

    def _mask(self, value: Any) -> Any:
        """Edges that name the same file share one Mask, so the file is read once."""
        if not isinstance(value, str):
            return value
        if self._folder is not None and not Mask(value).embedded:
            value = str(self._folder / value)
        return self._masks.setdefault(value, Mask(str(value)))

    def _overriding(self, key: str) -> Any:
        value, where = self._overrides[key], _override_name(key, key)
        if not isinstance(value, str):
            return value.item() if isinstance(value, np.generic) else value
        try:
            node, _ = syntax.read(Source(value, key), start="value")
        except TopologyError:
            self.draft.mistakes.add(where, f"{value!r} is not a value; put text in quotes")
            return FAULTY
        return self._values.value(
            node, names=key.endswith(_NAMING_OPTIONS) and "." in key, where=where
        )

    def _override(self, key: str) -> None:
        def options(option: str) -> list[Option]:
            value, where = self._overriding(key), _override_name(option, key)
            return [] if value is FAULTY else [Option(where, value, where)]

        match key.split(".", 2):
            case [_] if key in self._values.declared:
                pass
            case ["train", option]:
                self.draft.set_options(None, options(option))
            case ["mode", mode, option]:
                self.draft.set_options(_override_name(mode, key), options(option))
            case ["error", error, option]:
                self.draft.set_error(_override_name(error, key), None, options(option))
            case _:
                settings = [f"train.{option}" for option in checks.OPTIONS["train"]]
                if f"train.{key}" in settings:
                    cause = f"unknown param '{key}'; did you mean 'train.{key}'?"
                elif "." in key:
                    cause = "a setting is train.OPTION, mode.NAME.OPTION or error.NAME.OPTION"
                else:
                    cause = unknown("param", key, self._values.declared)
                self.draft.mistakes.add(_override_name(key, key), cause)


def _is_string(node: object) -> bool:
    return isinstance(node, Token) and node.type == "STRING"


def _override_name(name: str, key: str) -> Override:
    override = Override(name)
    override.key = key
    return override
