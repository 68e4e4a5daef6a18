"""The formats that have one polynomial a line: those of libfes and of Bosphorus."""

import re
from collections.abc import Iterable

from warpmath.errors import InputError
from warpmath.mq.formats import names
from warpmath.mq.formats.algebra import Equations
from warpmath.mq.formats.expressions import Parser
from warpmath.mq.formats.passage import Passage
from warpmath.mq.system import System
from warpmath.text import excerpt

COMMENT = re.compile(r"c|C(?:$|\s+\w)")  # WDSat has them too.
_BOSPHORUS_NAME = re.compile("[xX]([0-9]+)")


def read_libfes(whole: Passage) -> System:
    lines = whole.lines()
    header = next(lines)
    with header.blamed():
        equations = Equations(names.listed(header.text.removesuffix(",")))
    _add(lines, Parser(equations))
    return equations.system(whole)


def read_bosphorus(whole: Passage) -> System:
    equations = Equations()
    lines = (line for line in whole.lines() if not COMMENT.match(line.text))
    _add(lines, Parser(equations, _spelling))
    return equations.system(whole)


def _add(lines: Iterable[Passage], parser: Parser) -> None:
    for line in lines:
        if line.text[0] == "+":
            raise line.error(
                "the line begins with '+', but in this format a polynomial has one line"
            )
        parser.add(line)


def _spelling(name: str) -> str:
    if not (match := _BOSPHORUS_NAME.fullmatch(names.spelling(name))):
        raise InputError(f"Bosphorus has variables such as x3 and x(3), not {excerpt(name)}")
    return names.spelling(f"x({match[1]})")
