"""Text to a syntax tree, and a syntax error to a sentence."""

import unicodedata
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from itertools import takewhile
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from pcgraph.errors import unknown
from pcgraph.language.source import Source
from pcgraph.system.resources import GRAMMARS
from pcgraph.topology import limits
from pcgraph.topology.mistakes import Mistake
from pcgraph.topology.options import KEYWORDS

_CLOSERS = {"(": ")", "[": "]"}
_MEANT = {
    **dict.fromkeys("→⟶➔➜➝➞⇒⇨⭢↦", "->"),
    **dict.fromkeys("←⟵⇐⇦⭠", "<-"),
    **dict.fromkeys("↔⟷⇔⇄⇆", "<->"),
    **dict.fromkeys("\u201c\u201d\u201e\u2018\u2019\u00ab\u00bb`", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    **dict.fromkeys("\u00d7\u00b7", "*"),
    **dict.fromkeys("\u00f7", "/"),
    "^": "**",
}
_HINTS = {
    ";": "write one statement a line, with no ';'",
    '"': "this quote is never closed",
    "'": "this quote is never closed",
    **dict.fromkeys("<>", "an arrow is written ->, <- or <->"),
}
_EXPECTED = {
    "NUMBER": "a value",
    "NAME": "a name",
    "ARROW": "an arrow (->, <- or <->)",
    "EQUAL": "'='",
    "_OF": "'of'",
    "COMMA": "','",
    "RPAR": "')'",
    "RSQB": "']'",
    "LPAR": "options in (...)",
    "LBRACE": "'{'",
    "_NEWLINE": "the end of the line",
}


class _Stop(Exception):
    def __init__(self, token: Token, cause: str) -> None:
        self.mistake = Mistake(token, cause)


class _AnyLineMayEnd(PostLex):
    """Lets the lexer pass a line break anywhere; `read` drops those inside brackets."""

    always_accept = ("_NEWLINE",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


@cache
def _lark() -> Lark:
    grammar = (GRAMMARS / "pct.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", start=["start", "value"], postlex=_AnyLineMayEnd())


def read(source: Source, start: str = "start") -> tuple[Any, list[Token]]:
    """The tree, and the tokens it was made of. `start="value"` reads one value."""
    parser = _lark().parse_interactive(source.text + "\n", start=start)
    tokens: list[Token] = []
    opened: list[Token] = []
    try:
        try:
            lexed = parser.lexer_thread.lex(parser.parser_state)
            for count, token in enumerate(_checked(lexed, opened)):
                if source.limited and count > limits.TOKENS:
                    raise _Stop(token, f"a file has at most {limits.TOKENS:,} words and symbols")
                if token.type != "_NEWLINE" or (start == "start" and not opened):
                    parser.feed_token(token)
                    tokens.append(token)
            if opened:
                raise _never_closed(opened)
            return parser.feed_eof(tokens[-1] if tokens else None), tokens
        except UnexpectedCharacters as error:
            token = Token("", error.char, line=error.line, column=error.column)
            raise _Stop(token, _stray(error.char)) from None
        except UnexpectedToken as error:
            raise _unexpected(error.token, parser.accepts(), tokens, opened, source) from None
    except _Stop as stop:
        raise source.error([stop.mistake]) from None


def _checked(tokens: Iterator[Token], opened: list[Token]) -> Iterator[Token]:
    """Keep track of open brackets, and check names that are not ASCII."""
    for token in tokens:
        if token.type == "NAME" and not token.isascii():
            _check_script(token)
            token = token.update(value=unicodedata.normalize("NFC", token.value))
        yield token
        if token.value in _CLOSERS:
            opened.append(token)
            if len(opened) > limits.NESTING:
                raise _Stop(token, f"brackets nest at most {limits.NESTING} deep")
        elif token.value in (")", "]"):
            opened.pop()


def _check_script(token: Token) -> None:
    for offset, char in enumerate(token.value):
        if char != "." and not (f"_{char}" if offset else char).isidentifier():
            at = Token("", char, line=token.line, column=(token.column or 0) + offset)
            raise _Stop(at, _stray(char))


def _stray(char: str) -> str:
    plain = unicodedata.normalize("NFKC", char)
    if meant := _MEANT.get(char, plain if plain != char and plain.isascii() else None):
        return f"'{char}' is not part of the language; type {meant} instead"
    if not char.isprintable():
        return f"there is an invisible character here (U+{ord(char):04X}); delete it"
    return _HINTS.get(char, f"'{char}' is not part of the language")


def _never_closed(opened: list[Token]) -> _Stop:
    return _Stop(opened[-1], f"this '{opened[-1]}' is never closed")


def _unexpected(
    token: Token, accepted: set[str], before: list[Token], opened: list[Token], source: Source
) -> _Stop:
    if token.type == "NAME" and not token.isascii():
        _check_script(token)
    if opened and token.line != opened[-1].line:
        rest = "\n".join(
            line.partition("#")[0] for line in source.lines[(opened[-1].line or 1) - 1 :]
        )
        if rest.count(opened[-1]) > rest.count(_CLOSERS[opened[-1]]):
            return _never_closed(opened)
    if token.value in (")", "]") and (not opened or _CLOSERS[opened[-1]] != token.value):
        if opened:
            return _Stop(opened[-1], f"this '{opened[-1]}' is closed by '{token}'")
        return _Stop(token, f"this '{token}' closes nothing")
    statement = [*takewhile(lambda earlier: earlier.type != "_NEWLINE", reversed(before))][::-1]
    starts = [each for each in before if each == "{"]
    in_block = len(starts) > sum(each == "}" for each in before)
    if token.type == "$END" and in_block:
        return _never_closed(starts)
    if token.value == "}" and not in_block:
        return _Stop(token, "this '}' closes nothing")
    if statement and statement[0].type == "_BLOCK" and "{" not in statement and not opened:
        return _Stop(token, "a block starts with a line such as `block unit(x, width=64) {`")
    if token.value == "{":
        return _Stop(token, "braces are only for a block; type ( instead")
    if len(statement) == 1:
        (first,) = statement
        if first.type != "NAME" and token.type == "ARROW":
            return _Stop(first, f"'{first}' is a reserved word, so it cannot name a group")
        if first.type == "NAME" and token.value[:1].isidentifier():
            nearest = get_close_matches(first.lower(), (*KEYWORDS, "block"), n=1)
            if nearest:
                return _Stop(first, unknown("statement", first, nearest))
    if len(statement) in (2, 3) and statement[1] == "=":
        constant, use = f"param {statement[0]} = ...", f"{statement[0]} = block(input)"
        return _Stop(statement[1], f"a constant is written `{constant}`, and a block's use `{use}`")
    if "NUMBER" in accepted:
        accepted -= {"NAME", "LPAR"}
    wanted = [text for kind, text in _EXPECTED.items() if kind in accepted]
    expected = " or ".join(["a statement"] if "SENSORY" in accepted else wanted or ["no more"])
    found = "the end of the line" if token.type in ("_NEWLINE", "$END") else f"'{token.strip()}'"
    return _Stop(token, f"expected {expected}, but found {found}{_hint(token, statement)}")


def _hint(token: Token, statement: list[Token]) -> str:
    last = statement[-1] if statement else None
    if token.value in ("/", "//"):
        return "; a comment starts with #"
    if token.type == "NUMBER" and last == "," and statement[-2].type == "NUMBER":
        return "; a decimal is written with a point"
    return ""


def first_token(node: Tree[Token] | Token) -> Token:
    while isinstance(node, Tree):
        node = node.children[0]
    return node
