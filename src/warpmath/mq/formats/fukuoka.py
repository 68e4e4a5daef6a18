"""The files of the Fukuoka MQ Challenge: a header, then a row of coefficients for each equation.

A row holds x_i x_j for i <= j in the order of `term`, squares included; then x_1 ... x_n and 1.
"""

import math
import re
from collections.abc import Iterator

from warpmath.errors import InputError
from warpmath.files import FilePath
from warpmath.mq.formats import files, limits, names, rings
from warpmath.mq.formats.passage import Passage
from warpmath.mq.system import System, term, term_count
from warpmath.text import excerpt

HEADER_LINE = re.compile(
    r"(?i)^[ \t]*(galois\s+field|number\s+of\s+(?:variables|polynomials|equations)|order)\b"
    r"[^:=\n]{0,20}[:=](.*)",
    re.MULTILINE,
)
_FIRST_ROW = re.compile(r"^[^\S\n]*[0-9]", re.MULTILINE)
_STARS = re.compile(r"^[^\S\n]*\*\*\*+", re.MULTILINE)
_ROW = re.compile(r"[^;\s][^;]*;?|;")
_ORDER = re.compile(r"(?i)(graded[\s_-]*reverse[\s_-]*|grev|degrev)lex.*")
_EXTENSION = re.compile(r"GF\(2\)\s*\[\w\]\s*/\W*\w\^([0-9]{1,2})\b")


def row_length(variables: int) -> int:
    return term_count(variables) + variables


def variables_of(length: int) -> int:
    """The inverse of `row_length`."""
    variables = (math.isqrt(8 * length + 1) - 3) // 2
    if variables < 1 or row_length(variables) != length:
        raise InputError(f"a row has n(n+1)/2 + n + 1 coefficients, and no n gives {length:,}")
    limits.check_variables(variables)
    return variables


def polynomial(digits: bytes, variables: int) -> int:
    """From a row of the characters 0 and 1."""
    bits = bytearray(digits[-1:] + digits[: -1 - variables])
    for i, digit in enumerate(digits[-1 - variables : -1]):
        bits[term(i, i)] ^= digit & 1
    return int(bits[::-1], 2)


def read(whole: Passage) -> System:
    stars, first_row = _STARS.search(whole.text), _FIRST_ROW.search(whole.text)
    start = first_row.start() if first_row else len(whole.text)
    if stars and not whole.text[: stars.start()].count(";"):
        start = stars.end()
    variables, promised = _header(whole.part(0, start))
    polynomials = []
    for row in whole.parts(found.span() for found in _ROW.finditer(whole.text, start)):
        with row.blamed():
            digits = _digits(row.text)
            variables = variables or variables_of(len(digits))
            if len(digits) != row_length(variables):
                raise InputError(
                    f"the row is too {'short' if len(digits) < row_length(variables) else 'long'}: "
                    f"it has {len(digits):,} coefficients, and {variables} variables need "
                    f"{row_length(variables):,}"
                )
            polynomials.append(polynomial(digits, variables))
            limits.check_equations(len(polynomials))
    if not polynomials or not variables:
        raise whole.end().error("there are no equations; the file may be cut short")
    with whole.end().blamed():
        limits.check_promise(promised or len(polynomials), len(polynomials))
    return System(names.numbered(variables), tuple(polynomials))


def _header(header: Passage) -> tuple[int | None, int | None]:
    """The numbers of variables and of equations. Its other lines are titles, or the seed."""
    variables = equations = None
    for line in header.lines():
        if not (match := HEADER_LINE.match(line.text)):
            if ";" in line.text:
                raise line.error(f"{line.quoted} is neither a header line nor a row")
            continue
        key, value = match[1].split()[-1].lower(), match[2].strip()
        with line.blamed():
            if key == "field":
                degree = _EXTENSION.match(value)
                rings.check_field(f"GF({2 ** int(degree[1])})" if degree else value)
            elif key == "variables":
                variables = limits.promised(value, "variables")
            elif key != "order":
                equations = limits.promised(value, "equations")
            elif not _ORDER.fullmatch(value):
                raise InputError(f"the order is '{excerpt(value)}', not graded reverse lex")
    return variables, equations


def _digits(row: str) -> bytes:
    if len(row) > limits.MAX_EQUATION_CHARACTERS:
        raise InputError(f"the row has more than {limits.MAX_EQUATION_CHARACTERS:,} characters")
    tokens = row.removesuffix(";").split()
    if not set(tokens) <= {"0", "1"}:
        token = next(token for token in tokens if token not in ("0", "1"))
        raise InputError(f"'{excerpt(token, 20)}' is not a coefficient in GF(2), which has 0 and 1")
    if not row.endswith(";"):
        raise InputError("the row does not end in ';', and may be cut short")
    return "".join(tokens).encode()


def fukuoka_lines(system: System, seed: int | None = None) -> Iterator[str]:
    """Each with its line break. Other programs count on a seed's line, so no seed is written 0."""
    n = len(system.variables)
    yield "Galois Field : GF(2)\n"
    yield f"Number of variables (n) : {n}\n"
    yield f"Number of polynomials (m) : {system.equations}\n"
    yield f"Seed : {seed or 0}\n"
    yield "Order : graded reverse lex order\n"
    yield "\n"
    yield "*" * 21 + "\n"
    for each in system.polynomials:
        bits = list(f"{each:0{term_count(n)}b}"[::-1])
        for i in range(n):
            bits.append(bits[term(i, i)])
            bits[term(i, i)] = "0"
        yield f"{' '.join(bits[1:])} {bits[0]} ;\n"


def write_fukuoka(system: System, path: FilePath, seed: int | None = None) -> None:
    """Replace the file as a whole. The suffixes .bz2, .gz and .xz compress it."""
    files.store(path, map(str.encode, fukuoka_lines(system, seed)))
