"""The statements of a script that solve, print or set options, and so add no equation.

Each is matched whole, so that no polynomial can hide in its arguments.
"""

import re
from typing import NamedTuple

from warpmath.errors import InputError

_FUNCTIONS = r"(?:GroebnerBasis|Groebner|Variety|VarietySequence)"
_METHODS = r"(?:groebner_basis|variety|solve)"
_VALUE = r"""(?:\w+|"[^"]*"|'[^']*')"""
# Sage's `ring` asks for the solutions over another field.
_OPTIONS = rf"(?:\s*(?!ring\b)\w++\s*:?=\s*{_VALUE}\s*+,?)*+\s*"
_SOLVING = re.compile(
    rf"\b{_FUNCTIONS}\s*\(\s*(\w+)\s*(?::{_OPTIONS})?\)|(?<![\w.])(\w+)\.{_METHODS}\({_OPTIONS}\)"
)
# The ideal of a named list stands for that list.
_IDEAL = re.compile(r"\b(?:\w+\.)?[Ii]deal\s*(?:\(\s*(\w+)\s*\)|<\s*\w+\s*\|\s*(\w+)\s*>)")
_ANY_SOLVING = re.compile(rf"(?:{_FUNCTIONS}|\.{_METHODS})\s*\(")
_CLOCK = r"(?:Cputime|Realtime)\s*\(\s*\w*\s*\)"
_TARGET = re.compile(r"(?:time\s+)?(?:(\w+)\s*:?=\s*)?")
_INERT = re.compile(
    rf"Set[A-Z]\w+\s*\((?:\s*{_VALUE}\s*+,?)*+\)|\w+\.inject_variables\({_OPTIONS}\)"
    r"|(?:from|import)\s+\w(?s:.*)|quit|exit"
)
_PRINT = re.compile(r"""printf?(?:\s*\(|\s*(?=["'])|\s+(?=\w))""")
# A string with a call in braces may be an f-string, which is code.
_STRING = r"""(?:"(?![^"{]*\{[^"]*\()[^"]*"|'(?![^'{]*\{[^']*\()[^']*')"""
_PRINTABLE = re.compile(rf"{_STRING}|{_CLOCK}|\blen\(|\[[0-9]+\]")


class Command(NamedTuple):
    solved: list[str]
    """The names that it takes for the system."""
    result: str | None = None


def parse(statement: str) -> Command | None:
    """None if it is no command."""
    if _INERT.fullmatch(statement):
        return Command([])
    statement = _IDEAL.sub(r"\1\2", statement)
    target = _TARGET.match(statement)
    assert target is not None
    rest = statement[target.end() :]
    if call := _SOLVING.fullmatch(rest):
        return Command([call[1] or call[2]], target[1])
    if re.fullmatch(_CLOCK, rest):
        return Command([], target[1])
    if printing := _PRINT.match(statement):
        printed = _PRINTABLE.sub(" _ ", statement[printing.end() :])
        rest = _SOLVING.sub("", printed)
        if not re.search(r"[-+*^(\[<]", rest):
            return Command([one or other for one, other in _SOLVING.findall(printed)])
    if "(" in rest and _ANY_SOLVING.search(rest):
        raise InputError(
            "a call that solves must take just the name of the system's list or ideal; "
            "name the whole system first, or remove the call"
        )
    if printing:
        raise InputError("only names and strings may be printed; remove the statement")
    return None
