"""WDSat's ANF files: `p cnf VARIABLES EQUATIONS`, then lines of terms that each sum to 1."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice

from warpmath.errors import InputError
from warpmath.mq.formats import limits, names
from warpmath.mq.formats.algebra import ONE, Equations, Monomial, total
from warpmath.mq.formats.linewise import COMMENT
from warpmath.mq.formats.passage import Passage
from warpmath.mq.system import System
from warpmath.text import excerpt

_HEADER = re.compile(r"p\s+cnf\s+(\S+)\s+(\S+)", re.IGNORECASE)
_PRODUCT = re.compile(r"\.([1-9][0-9]{0,3})")


def read(whole: Passage) -> System:
    lines = (line for line in whole.lines() if not COMMENT.match(line.text))
    first = next(lines, whole.end())
    with first.blamed():
        if not (header := _HEADER.fullmatch(first.text)):
            raise InputError(f"the header must be 'p cnf VARIABLES EQUATIONS', not {first.quoted}")
        variables = names.numbered(limits.promised(header[1], "variables"))
        promised = limits.promised(header[2], "equations")
    equations, found = Equations(variables), 0
    by_index = {name[1:]: equations.variable(name) for name in variables}
    for line in lines:
        with line.blamed():
            polynomial = total([ONE, *_terms(line.text, by_index)])
        equations.add(polynomial, line)
        found += 1
    with whole.end().blamed():
        limits.check_promise(promised, found)
    return equations.system(whole)


def _terms(line: str, by_index: Mapping[str, Monomial]) -> Iterator[Monomial]:
    def variable(token: str) -> Monomial:
        if token not in by_index:
            raise InputError(f"'{excerpt(token, 20)}' is not an index from 1 to {len(by_index)}")
        return by_index[token]

    if line[0] not in "xX":
        raise InputError(f"'{excerpt(line, 40)}' does not begin with x; OR clauses are not read")
    if len(line) > limits.MAX_EQUATION_CHARACTERS:
        raise InputError(f"it has more than {limits.MAX_EQUATION_CHARACTERS:,} characters")
    words = line[1:].split()
    if words[-1:] != ["0"]:
        raise InputError("the line does not end in 0, and may be cut short")
    tokens = iter(words[:-1])
    for token in tokens:
        if token in ("T", "t"):
            yield ONE
        elif product := _PRODUCT.fullmatch(token):
            factors = [variable(factor) for factor in islice(tokens, int(product[1]))]
            if len(factors) < int(product[1]):
                raise InputError(f"the product {token} lacks a factor")
            yield ONE.union(*factors)
        elif token[0] == "-":
            yield from (ONE, variable(token[1:]))
        else:
            yield variable(token)
