"""The tolerant reader: lists of polynomials as Sage, Magma and msolve have them, or as typed.

It runs no code. A statement that is not known to be harmless is taken for an equation, and refused
if it is none, so nothing is skipped that might have changed the system.
"""

import re
from collections.abc import Iterator

from warpmath.errors import InputError
from warpmath.mq.formats import commands, names, punctuation
from warpmath.mq.formats.algebra import Equations, reordered
from warpmath.mq.formats.expressions import Parser
from warpmath.mq.formats.names import IDENTIFIER
from warpmath.mq.formats.passage import Passage
from warpmath.mq.formats.punctuation import Item
from warpmath.mq.formats.rings import Declarations
from warpmath.mq.system import System
from warpmath.text import excerpt

_ASSIGNMENT = re.compile(rf"({IDENTIFIER})\s*(:?=)(?!=)\s*")
_LIST = re.compile(
    r"(?:\w+\.)?(?:[Ii]deal|Sequence|PolynomialSequence)\s*(?:\(|<\s*\w+\s*\|)"
    r"|[\[{](?:\s*\w+\s*\|)?|\("
)
_JOINING = re.compile(r"\+|\bcat\b")
_PRINTED_IDEAL = re.compile(r"(Ideal \(.*\)) of (.*Ring in .*)", re.DOTALL)


def msolve_header(whole: Passage) -> tuple[Passage, Passage] | None:
    """The first two lines, if they could be the variables and the characteristic."""
    lines = whole.lines()
    first, second = next(lines), next(lines, None)
    is_number = second and second.text.isascii() and second.text.isdigit() and second.text != "1"
    return (first, second) if second and is_number and names.is_list(first.text) else None


def read_msolve(whole: Passage, variables: Passage, characteristic: Passage) -> System:
    if characteristic.text != "2":
        value = excerpt(characteristic.text, 20)
        raise characteristic.error(f"the characteristic is {value}, and the field must be GF(2)")
    with variables.blamed():
        equations = Equations(names.listed(variables.text))
    if whole.text.rstrip().endswith(","):
        raise whole.end().error("the file ends in a comma, and may be cut short")
    after_variables = whole.text.index(variables.text) + len(variables.text)
    parser = Parser(equations)
    for equation in _equations_in(whole.part(whole.text.index("2", after_variables) + 1)):
        parser.add(equation)
    return equations.system(whole)


def read(whole: Passage, variables: tuple[str, ...] | None = None) -> System:
    ring, statements = Declarations(), []
    for statement in _statements(whole):
        content = statement.content()
        with content.blamed():
            printed = _PRINTED_IDEAL.fullmatch(statement.text)
            if printed and ring.take(printed[2]):
                statements.append(Item(content.part(0, printed.end(1)), printed[1], ""))
            elif not ring.take(statement.text):
                statements.append(statement)
    equations = Equations(ring.variables or variables)
    _Script(ring, equations).run(statements)
    equations.check_signs(whole)
    equations.check_case(whole)
    system = equations.system(whole)
    return reordered(system, variables or system.variables)


def _statements(whole: Passage) -> Iterator[Item]:
    """A line break ends one, except that Magma's assignments run to their semicolon."""
    pending: list[Item] = []
    for item in punctuation.split(whole, ";\n"):
        if not pending and ":=" not in item.text:
            yield item
        elif pending and ":=" in item.text:
            break
        else:
            pending.append(item)
            if item.separator == ";":
                yield punctuation.merged(pending)
                pending = []
    if pending:
        raise pending[0].content().error("the statement does not end in ';', and may be cut short")


def _equations_in(body: Passage) -> Iterator[Passage]:
    return punctuation.equations_in(list(punctuation.split(body, ",;\n")), is_delimited=True)


def _list_body(value: Passage) -> Passage | None:
    """What is between the brackets, if it is a list or an ideal."""
    opening = _LIST.match(value.text)
    if not opening or value.text[-1] not in ")]}>":
        return None
    body = value.part(opening.end(), -1)
    try:
        items = list(punctuation.split(body, ","))
    except InputError:  # The first bracket is not the last one's match, as in (x + y)*(z + 1).
        return None
    return None if opening[0] == "(" and len(items) == 1 else body


class _Script:
    """Finds the system: the lists that no other takes in, or else the polynomials defined.

    Whatever else the script defines must be part of it, and whatever it solves must be it.
    """

    def __init__(self, ring: Declarations, equations: Equations) -> None:
        self._ring, self._equations = ring, equations
        self._parser = Parser(
            equations, lambda name: ring.aliases.get(name) or names.spelling(name)
        )
        self._lists: dict[str, list[Passage]] = {}
        self._outermost: dict[str, Passage] = {}
        self._defined: dict[str, Passage] = {}
        self._results: set[str] = set()
        self._solved: dict[str, Passage] = {}

    def run(self, statements: list[Item]) -> None:
        # Elsewhere `z = x*y` is an equation.
        may_define = self._ring.variables is not None or any(map(_is_named_list, statements))
        loose: list[Item] = []
        unnamed: list[Passage] = []
        for statement in statements:
            content = statement.content()
            with content.blamed():
                command = commands.parse(statement.text)
            if command:
                self._note(command, content)
            elif statement.text in self._results or statement.text in self._lists:
                continue
            elif (body := _list_body(content)) is not None:
                unnamed += self._members(body)
            elif not self._assign(content, may_define):
                loose += punctuation.split(statement.passage, ",;\n")
        has_loose = any(item.text for item in loose)
        if len(self._outermost) + bool(unnamed or has_loose) > 1:
            name, place = self._outermost.popitem()
            raise place.error(f"the list {name} is not the only one; put the equations in one list")
        for name in self._outermost:
            unnamed += self._lists[name]
        for equation in [*unnamed, *punctuation.equations_in(loose, is_delimited=False)]:
            self._parser.add(equation)
        if unnamed or self._outermost:
            self._check_definitions_used()
        else:
            self._add_definitions(has_loose)
        for name, place in self._solved.items():
            if name not in self._outermost:
                raise place.error(
                    f"the call solves {excerpt(name)}, which is not the list or ideal of the "
                    "whole system"
                )

    def _note(self, command: commands.Command, statement: Passage) -> None:
        for name in command.solved:
            if name in self._lists or name not in self._results:  # A basis has the same solutions.
                self._solved.setdefault(name, statement)
        if result := command.result:
            if (result in self._lists or result in self._defined) and result not in command.solved:
                raise statement.error(f"{excerpt(result)} is defined twice")
            self._results.add(result)

    def _assign(self, statement: Passage, may_define: bool) -> bool:
        if not (match := _ASSIGNMENT.match(statement.text)):
            return False
        name, value = match[1], statement.part(match.end())
        body = _list_body(value)
        is_variable = name in (self._equations.declared or ()) or name in self._ring.aliases
        is_setting = self._ring.variables is not None and name in self._ring.settings
        if body is None and match[2] == "=" and not is_setting and (is_variable or not may_define):
            return False
        if name in self._parser.definitions or name in self._lists or name in self._results:
            raise statement.error(f"{excerpt(name)} is defined twice")
        if body is None:
            self._parser.define(name, value)
            if not is_setting:
                self._parser.check_not_setting(statement)
                self._defined[name] = statement
        else:
            self._lists[name], self._outermost[name] = self._members(body), statement
        return True

    def _members(self, body: Passage, depth: int = 0) -> list[Passage]:
        members = []
        for item in _equations_in(body):
            parts = [part.strip() for part in _JOINING.split(item.text, maxsplit=100)]
            if all(part in self._lists for part in parts):
                for part in parts:  # They move, so that lists of lists cannot multiply them.
                    members += self._lists[part]
                    self._lists[part] = []
                    self._outermost.pop(part, None)
            elif depth < 2 and (inner := _list_body(item)) is not None:
                members += self._members(inner, depth + 1)
            else:
                members.append(item)
        return members

    def _check_definitions_used(self) -> None:
        """A definition refers only to earlier ones, so if each is used, the list reaches all."""
        for name, statement in self._defined.items():
            if name not in self._parser.used:
                raise statement.error(
                    f"{excerpt(name)} is defined, but the list that is taken for the system does "
                    "not use it; put the equations in one list, and remove what is not needed"
                )

    def _add_definitions(self, has_equations: bool) -> None:
        for name, statement in self._defined.items():
            if has_equations:
                raise statement.error(
                    f"{excerpt(name)} is not a declared variable, and may or may not be one of "
                    "the equations; put the equations in a list"
                )
            if name in self._parser.used:
                raise statement.error(
                    f"{excerpt(name)} is used in another definition, and may or may not be an "
                    "equation itself; put the equations in a list"
                )
            self._equations.add(self._parser.definitions[name], statement)


def _is_named_list(statement: Item) -> bool:
    match = _ASSIGNMENT.match(statement.text)
    return match is not None and _list_body(statement.content().part(match.end())) is not None
