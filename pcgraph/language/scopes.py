"""What a name means inside one copy of a block. Each word of the copy knows the copy."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lark import Token, Tree


class Copy(NamedTuple):
    name: str  # such as body.2, which starts the names of its groups
    block: str
    use: Token  # the start of the statement that made it
    names: Mapping[str, str]  # its inputs and its own groups, to their full names

    def of(self, node: Any) -> Any:
        """A part of the block's syntax tree, as a part of this copy."""
        if isinstance(node, Tree):
            return Tree(node.data, [self.of(child) for child in node.children])
        return node and Inside.made(node, node.value, self)


class Inside(Token):
    original: Token
    copy: Copy

    @classmethod
    def made(cls, original: Token, value: str, copy: Copy) -> Inside:
        token = cls.new_borrow_pos(original.type, value, original)
        token.original, token.copy = original, copy
        return token


def full_name(name: Token) -> Token:
    """Of a group as it is written. A block's own names hide those of the file."""
    head, dot, rest = name.partition(".")
    if isinstance(name, Inside) and head in name.copy.names:
        return Inside.made(name.original, name.copy.names[head] + dot + rest, name.copy)
    return name


def copies_around(where: object) -> Iterator[Copy]:
    """From the innermost outwards."""
    while isinstance(where, Inside):
        yield where.copy
        where = where.copy.use
