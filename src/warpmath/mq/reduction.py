"""Take out of a system what needs no search: dependent equations, linear ones, unused variables."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from warpmath.mq import tables
from warpmath.mq.system import CONSTANT, System, term, term_count

_CHUNK_EQUATIONS = 64


@dataclass(frozen=True, eq=False)
class Reduced:
    """Its solutions, each with any values of the spare variables, are those of the original."""

    searched: tuple[int, ...]
    """The original variables that it has, in its own order."""
    spare: tuple[int, ...]
    polynomials: tuple[int, ...]
    """Independent, with no linear one in their span. A contradiction is the lone polynomial 1."""
    forms: tables.Bytes
    """forms[i, j] says whether original variable j has i in its sum: searched, spare, then 1."""

    @property
    def variables(self) -> int:
        return len(self.searched)


def reduce(system: System, fixed: Mapping[int, int], should_stop: Callable[[], object]) -> Reduced:
    """Raises InterruptedError if it is stopped."""
    n = len(system.variables)
    polynomials = [*(1 << term(i, i) | value for i, value in fixed.items()), *system.polynomials]
    left, forms = set(range(n)), np.eye(n + 1, n, dtype=np.uint8)
    products = (1 << term_count(n)) - 2 - sum(1 << term(i, i) for i in range(n))
    while True:
        polynomials, linear = _echelon(polynomials, products, should_stop)
        if 1 << CONSTANT in linear:
            return Reduced((), (), (1 << CONSTANT,), forms[-1:])
        if not linear:
            break
        rules = _solved(linear, n)
        polynomials = _substituted(polynomials, n, rules, should_stop)
        left, forms = left - rules.keys(), tables.replaced(forms, rules)

    used = sorted(tables.occurring(polynomials, n))
    renumbered = [
        polynomial
        for some in _chunks(polynomials, should_stop)
        for polynomial in tables.to_polynomials(
            tables.from_polynomials(some, used), len(some), range(len(used))
        )
    ]
    spare = sorted(left.difference(used))
    return Reduced(tuple(used), tuple(spare), tuple(renumbered), forms[[*used, *spare, n]])


def _echelon(
    polynomials: list[int], products: int, should_stop: Callable[[], object]
) -> tuple[list[int], list[int]]:
    """A basis of their span: those with one of the `products`, and the linear ones."""
    pivots: dict[int, int] = {}
    linear = []
    for some in _chunks(polynomials, should_stop):
        for row in some:
            while (lead := (row & products or row).bit_length()) in pivots:
                row ^= pivots[lead]
            if row == 1 << CONSTANT:
                return [], [row]
            if row:
                pivots[lead] = row
            if row and not row & products:
                linear.append(lead)
    linear = [pivots.pop(lead) for lead in linear]
    return [*pivots.values()], linear


def _solved(linear: list[int], n: int) -> dict[int, list[int]]:
    """Each polynomial's highest variable, as a sum of variables that lead none, and of 1."""
    sums: dict[int, int] = {}
    for row in sorted(linear):
        digits = f"{row:b}"[::-1]
        *others, lead = (i for i in range(n) if digits[term(i, i) : term(i, i) + 1] == "1")
        total = (row >> CONSTANT & 1) << n
        for i in others:
            total ^= sums.get(i, 1 << i)
        sums[lead] = total
    return {lead: [i for i in range(n + 1) if total >> i & 1] for lead, total in sums.items()}


def _substituted(
    polynomials: list[int], n: int, rules: tables.Rules, should_stop: Callable[[], object]
) -> list[int]:
    """Tables hold only the variables concerned, since a circuit takes a round for each gate."""
    affected = tables.terms_with(rules, n)
    result = [polynomial for polynomial in polynomials if not polynomial & affected]
    for some in _chunks([each for each in polynomials if each & affected], should_stop):
        own = tables.occurring(some, n)
        applying = {variable: rules[variable] for variable in own & rules.keys()}
        among = sorted(own.union(*applying.values()) - {n})
        places = {variable: place for place, variable in enumerate([*among, n])}
        local = {places[v]: [places[other] for other in others] for v, others in applying.items()}
        table = tables.substituted(tables.from_polynomials(some, among), local)
        result += tables.to_polynomials(table, len(some), among)
    return result


def _chunks(polynomials: list[int], should_stop: Callable[[], object]) -> Iterator[list[int]]:
    for first in range(0, len(polynomials), _CHUNK_EQUATIONS):
        if should_stop():
            raise InterruptedError
        yield polynomials[first : first + _CHUNK_EQUATIONS]
