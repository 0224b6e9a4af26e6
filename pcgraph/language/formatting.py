"""Lay out .pct text in one standard way, keeping its comments and its line breaks."""

from collections.abc import Iterator
from itertools import groupby

from lark import Token

from pcgraph.language import syntax
from pcgraph.language.source import Source

_INDENT = "    "
_OPERAND_ENDS = ("NAME", "NUMBER", "STRING", "RPAR", "RSQB")


def format_source(text: str, name: str = "<text>") -> str:
    """Only spacing changes. The text must be valid syntax; `name` is for the message if not."""
    source = Source(text, name)
    _, tokens = syntax.read(source)
    lines = list(_code_and_comments(source, [t for t in tokens if t.type != "_NEWLINE"]))
    paragraphs = (list(run) for filled, run in groupby(lines, key=_is_filled) if filled)
    return "\n".join("".join(_with_comments(paragraph)) for paragraph in paragraphs)


def _is_filled(line: tuple[str, str]) -> bool:
    return bool(line[0].strip() or line[1])


def _code_and_comments(source: Source, tokens: list[Token]) -> Iterator[tuple[str, str]]:
    by_line = {line: list(run) for line, run in groupby(tokens, key=lambda token: token.line)}
    depth, blocks, last, before_last = 0, 0, None, None
    for number, line in enumerate(source.lines, 1):
        own = by_line.get(number, [])
        code = _INDENT * (blocks + depth - bool(own and own[0].value in ")]}"))
        if not depth:
            last = before_last = None
        for token in own:
            if last and token is not own[0] and _spaced(before_last, last, token, depth):
                code += " "
            code += token.strip()
            depth += (token.value in ("(", "[")) - (token.value in (")", "]"))
            blocks += (token.value == "{") - (token.value == "}")
            before_last, last = last, token
        yield code, line[(own[-1].end_column or 1) - 1 if own else 0 :].strip()


def _spaced(before: Token | None, left: Token, right: Token, depth: int) -> bool:
    if right.value in (",", ")", "]") or left.value in ("(", "[") or left.type == "FUNCTION":
        return False
    if left.value == ",":
        return True
    if ":" in (left.value, right.value) or (right.value == "[" and left.type == "NAME"):
        return False
    if right.value == "(" and before and not depth and before.type in ("_BLOCK", "EQUAL"):
        return left.type != "NAME"  # a block's arguments
    if "=" in (left.value, right.value):
        return not depth
    sign = left.value in ("+", "-") and not (before and before.type in _OPERAND_ENDS)
    return not sign


def _with_comments(paragraph: list[tuple[str, str]]) -> Iterator[str]:
    """The comments at the ends of a paragraph's lines start in one column."""
    column = max(
        (len(code) + 2 for code, comment in paragraph if code.strip() and comment), default=0
    )
    for code, comment in paragraph:
        yield f"{code.ljust(column) if code.strip() and comment else code}{comment}\n"
