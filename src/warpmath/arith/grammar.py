"""The syntax of integer expressions. `parse` turns text into postfix steps and computes nothing.

sum     = term {("+" | "-") term}
term    = signed {("*" | "/") signed}
signed  = ("+" | "-") signed | postfix [("^" | "**") signed]
postfix = atom {"!" {"!"} | "!" digits | "#"}
atom    = literal | "(" sum ")" | "Phi(" sum "," sum ")"
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from warpmath.errors import InputError, excerpt

MAX_DEPTH = 100
MAX_TOKENS = 50_000

_DIGITS = r"[0-9]+(?:_[0-9]+)*+"
_TOKEN = re.compile(
    rf"""\s*+(?:
        (?P<literal> 0x[0-9a-f]+(?:_[0-9a-f]+)*+ | {_DIGITS}(?:\.[0-9]+)?(?:e[-+]?[0-9]+)? )
      | (?P<factorial> ![0-9]+ | !+ )
      | (?P<other> \*\* | [a-z]+ | \S )
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_LOOKALIKES = str.maketrans({"\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*"})


class Step(NamedTuple):
    operation: str
    """literal, factorial, negate, #, phi, or one of + - * / ^"""
    text: str = ""
    """How a literal or a factorial was written."""


class _Token(NamedTuple):
    kind: str
    text: str
    column: int


def parse(text: str) -> list[Step]:
    parser = _Parser(text)
    parser.sum()
    parser.expect("", "an operator")
    return parser.steps


class _Parser:
    def __init__(self, text: str) -> None:
        self.steps: list[Step] = []
        self._depth = 0
        self._tokens: list[_Token] = []
        for match in _TOKEN.finditer(text.translate(_LOOKALIKES).rstrip()):
            kind = match.lastgroup or ""
            self._tokens.append(_Token(kind, match[kind].lower(), match.start(kind) + 1))
            if len(self._tokens) > MAX_TOKENS:
                raise InputError(f"it has more than {MAX_TOKENS:,} numbers and operators")
        self._tokens.append(_Token("end", "", len(text) + 1))
        self._tokens.reverse()

    def sum(self) -> None:
        self._chain(self._term, "+", "-")

    def expect(self, text: str, description: str = "") -> None:
        if self._take(text) is None:
            raise self._unexpected(description or f"'{text}'")

    def _term(self) -> None:
        self._chain(self._signed, "*", "/")

    def _chain(self, operand: Callable[[], None], *operators: str) -> None:
        operand()
        while operator := self._take(*operators):
            operand()
            self.steps.append(Step(operator))

    def _signed(self) -> None:
        self._depth += 1  # Every recursion passes through here.
        if self._depth > MAX_DEPTH:
            raise InputError(f"it is nested more than {MAX_DEPTH} deep")
        if sign := self._take("+", "-"):
            self._signed()
            if sign == "-":
                self.steps.append(Step("negate"))
        else:
            self._postfix()
            if self._take("^", "**"):
                self._signed()
                self.steps.append(Step("^"))
        self._depth -= 1

    def _postfix(self) -> None:
        self._atom()
        while self._tokens[-1].kind == "factorial" or self._tokens[-1].text == "#":
            token = self._tokens.pop()
            self.steps.append(Step("#") if token.text == "#" else Step("factorial", token.text))

    def _atom(self) -> None:
        if self._tokens[-1].kind == "literal":
            self.steps.append(Step("literal", self._tokens.pop().text))
        elif self._take("("):
            self.sum()
            self.expect(")")
        elif self._take("phi"):
            self.expect("(")
            self.sum()
            self.expect(",")
            self.sum()
            self.expect(")")
            self.steps.append(Step("phi"))
        else:
            raise self._unexpected("a number")

    def _take(self, *texts: str) -> str | None:
        return self._tokens.pop().text if self._tokens[-1].text in texts else None

    def _unexpected(self, wanted: str) -> InputError:
        token = self._tokens[-1]
        if token.kind == "end":
            return InputError(f"expected {wanted} at the end")
        found = excerpt(token.text, 20)
        return InputError(f"expected {wanted} at column {token.column}, not '{found}'")
