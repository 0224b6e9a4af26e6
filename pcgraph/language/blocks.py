"""Named blocks: check each definition, and turn a use into copies of the block's statements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lark import Token, Tree

from pcgraph.errors import TopologyError, unknown
from pcgraph.language.scopes import Copy, copies_around, full_name
from pcgraph.language.syntax import first_token
from pcgraph.language.values import Evaluator
from pcgraph.topology import limits
from pcgraph.topology import options as checks
from pcgraph.topology.deferred import FAULTY, Deferred
from pcgraph.topology.draft import Declared, Draft
from pcgraph.topology.lookup import OUTPUT, members
from pcgraph.topology.mistakes import Mistakes, Option, TooManyMistakes

Statements = list[Tree[Any]]
_INSIDE = ("param", "groups", "edges", "error", "use")


@dataclass
class _Block:
    name: Token
    inputs: list[Token]
    defaults: list[Tree[Any]]  # each as a `param` statement
    body: Statements

    @cached_property
    def own_names(self) -> set[str]:
        """Of its groups, and of its uses of other blocks."""
        groups = [item for s in self.body if s.data == "groups" for item in s.children[1:]]
        uses = [statement for statement in self.body if statement.data == "use"]
        return {first_token(item).partition(".")[0] for item in groups + uses}

    @cached_property
    def length(self) -> tuple[int, int]:
        """In words, and in characters."""
        words = [word for statement in self.defaults + self.body for word in _words(statement)]
        return len(words), sum(map(len, words))

    def copy(self, name: str, use: Token, inputs: Sequence[str]) -> Copy:
        names = dict(zip(map(str, self.inputs), inputs, strict=True))
        return Copy(name, str(self.name), use, names | {n: f"{name}.{n}" for n in self.own_names})


class Blocks:
    """The blocks of a file, wherever they stand in it."""

    def __init__(self, statements: Statements, draft: Draft, values: Evaluator) -> None:
        self._draft, self._mistakes, self._file_values = draft, draft.mistakes, values
        self._words = self._characters = 0
        self._blocks: dict[str, _Block] = {}
        for name, arguments, *body in (s.children for s in statements if s.data == "block"):
            if name in self._blocks:
                self._mistakes.add(name, f"the block '{name}' is defined twice")
            self._blocks[str(name)] = _defined(name, arguments, body, self._mistakes)

    def copies(
        self, values: Evaluator, name: Token, called: Token, arguments: Any, depth: Any
    ) -> Iterator[tuple[Statements, Evaluator]]:
        """Each copy's statements and params. Declare its groups before asking for the next."""
        name, (given, params) = full_name(name), _split(arguments)
        inputs, each_copy = [self._input(full_name(each)) for each in given], {}
        with self._mistakes.at(name):
            self._draft.check_new(name)
            with self._mistakes.at(called):
                block = self._usable(called, given, params)
                if all(inputs) and OUTPUT in block.own_names:
                    each_copy = self._arguments(values, block, params, depth)
            if not each_copy:  # so that what reads its output makes no second mistake
                self._draft.add_groups("neurons", [Declared(f"{name}.{OUTPUT}", [FAULTY])], ())
            for suffix, own in each_copy.items():
                copy = block.copy(name + suffix, name, inputs)
                self._count(block, copy)
                defaults = [s for s in block.defaults if s.children[0] not in own]
                statements = [*map(copy.of, defaults + block.body)]
                yield statements, self._file_values.within(statements, own)
                inputs[:1] = [self._output(copy.name)] if inputs else []

    def _usable(self, called: Token, given: list[Token], params: Statements) -> _Block:
        if called not in self._blocks:
            hint = "; a constant is written `param name = ...`" * (not self._blocks)
            raise TopologyError(unknown("block", called, self._blocks) + hint)
        block, around = self._blocks[called], [copy.block for copy in copies_around(called)]
        if called in around:
            cycle = " uses ".join([*reversed(around[: around.index(called) + 1]), called])
            raise TopologyError(f"a block cannot use itself: {cycle}; repeat one with `* depth`")
        if len(around) >= limits.NESTING:
            raise TopologyError(f"blocks nest at most {limits.NESTING} deep")
        if len(given) != len(block.inputs):
            wanted, count = ", ".join(block.inputs), len(block.inputs)
            raise TopologyError(
                f"'{called}' takes {count} input group{'s' * (count != 1)}, not {len(given)}, as "
                f"in `{called}({wanted})`; a param is given as name=value"
            )
        known = [str(statement.children[0]) for statement in block.defaults]
        self._mistakes.check_once([Option(first_token(param), None) for param in params])
        for key in (param.children[0] for param in params if param.children[0] not in known):
            self._mistakes.add(
                key, f"{unknown('param', str(key), known)} (in the block '{called}')"
            )
        return block

    def _output(self, name: str) -> str:
        """As in a chain, a stack passes on its last member."""
        return members(name, self._draft.groups, self._draft.stacks)[-1]

    def _input(self, name: Token) -> str:
        try:
            return self._output(name)
        except TopologyError as error:
            self._mistakes.add(name, f"{error} (a block's input is declared above its use)")
            return ""

    def _arguments(
        self, values: Evaluator, block: _Block, params: Statements, depth: Any
    ) -> dict[str, dict[str, Any]]:
        """The params of each copy, by what its name adds to that of the use."""
        shared, varied = {}, {}
        for key, node in (param.children for param in params):
            if (items := values.each(node)) is None:
                shared[str(key)] = values.value(node)
            else:
                varied[key] = items
        if depth is None and not varied:
            return {"": shared}
        count = len(next(iter(varied.values()))) if depth is None else values.number(depth)
        if count is FAULTY:
            return {}
        if isinstance(count, Deferred):
            raise TopologyError("a block's depth cannot depend on the data's shape")
        count = checks.number(1, limits.GROUPS, whole=True)(count, "the number of copies")
        if count > 1 and not block.inputs:
            raise TopologyError(f"'{block.name}' has no input, so its copies cannot form a chain")
        for key, items in varied.items():
            if len(items) != count:
                self._mistakes.add(key, f"each() has {len(items)} values for {count} copies")
                return {}
        return {
            f".{index + 1}": shared | {str(key): items[index] for key, items in varied.items()}
            for index in range(count)
        }

    def _count(self, block: _Block, copy: Copy) -> None:
        """Written out, the copies must fit the limits of a file."""
        words, characters = block.length
        self._words += words
        self._characters += characters + words * len(copy.name)
        if len(self._draft.groups) >= limits.GROUPS:
            cause = f"a topology has at most {limits.GROUPS:,} groups"
        elif self._words > limits.TOKENS or self._characters > limits.FILE_BYTES:
            cause = (
                f"the copies of blocks have at most {limits.TOKENS:,} words and "
                f"{limits.FILE_BYTES // 2**20} MB in all"
            )
        else:
            return
        self._mistakes.add([copy, *copies_around(copy.use)][-1].use, cause)
        raise TooManyMistakes(cause)


def _words(statement: Tree[Any]) -> Iterator[Any]:
    return statement.scan_values(lambda word: word is not None)


def _split(arguments: Any) -> tuple[list[Token], Statements]:
    """The bare names, which are groups, and each `name=value` as a `param` statement."""
    items = arguments.children
    params = [Tree("param", item.children) for item in items if isinstance(item, Tree)]
    return [item for item in items if isinstance(item, Token)], params


def _defined(name: Any, arguments: Any, body: Sequence[Any], mistakes: Mistakes) -> _Block:
    block = _Block(name, *_split(arguments), [s for s in body if s.data in _INSIDE])
    with mistakes.at(name):
        checks.name(name, "a block's name")
    for statement in body:
        sensory = statement.data == "groups" and statement.children[0] == "sensory"
        if sensory or statement.data not in _INSIDE:
            kind = "sensory" if sensory else statement.data
            where = next(_words(statement), name)
            mistakes.add(where, f"`{kind}` belongs to the whole file, so it cannot be in a block")
    own = block.own_names
    if OUTPUT not in own:
        mistakes.add(name, f"the block '{name}' needs a group named {OUTPUT}, which is its output")
    for index, each in enumerate(block.inputs):
        with mistakes.at(each):
            if checks.name(each, "an input's name") in own or each in block.inputs[:index]:
                raise TopologyError(f"the input '{each}' is declared again in this block")
    return block
