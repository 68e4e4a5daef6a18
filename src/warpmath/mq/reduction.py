"""Take out of a system what needs no search: dependent equations, linear ones, unused variables."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from warpmath.mq import tables
from warpmath.mq.system import CONSTANT, System, term, term_count

_EQUATIONS_A_TABLE = 64
_ROWS_A_POLL = 256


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
    left, forms = [*range(n)], np.eye(n + 1, n, dtype=np.uint8)
    while True:
        polynomials, linear = _echelon(polynomials, len(left), should_stop)
        if 1 << CONSTANT in linear:
            return Reduced((), (), (1 << CONSTANT,), forms[-1:])
        if not linear:
            break
        rules = _solved(linear, len(left))
        polynomials = _substituted(polynomials, len(left), rules, should_stop)
        forms = tables.replaced(forms, rules)
        left = [variable for i, variable in enumerate(left) if i not in rules]

    occurring = 0
    for polynomial in polynomials:
        occurring |= polynomial
    present = tables.from_polynomials([occurring], len(left))[..., 0]
    is_used = np.count_nonzero(present | present.T, axis=0)[:-1] > 0
    used, unused = (np.flatnonzero(mask).tolist() for mask in (is_used, ~is_used))
    if unused:
        polynomials = _substituted(polynomials, len(left), dict.fromkeys(unused, ()), should_stop)
    return Reduced(
        tuple(left[i] for i in used),
        tuple(left[i] for i in unused),
        tuple(polynomials),
        forms[[*used, *unused, -1]],
    )


def _echelon(
    polynomials: Iterable[int], n: int, should_stop: Callable[[], object]
) -> tuple[list[int], list[int]]:
    """A basis of their span: those with a product, and those of the linear polynomials in it."""
    products = (1 << term_count(n)) - 2 - sum(1 << term(i, i) for i in range(n))
    pivots: dict[int, int] = {}
    for index, row in enumerate(dict.fromkeys(polynomials)):
        if index % _ROWS_A_POLL == 0 and should_stop():
            raise InterruptedError
        while (lead := (row & products or row).bit_length()) in pivots:
            row ^= pivots[lead]
        if row:
            pivots[lead] = row
        if row == 1 << CONSTANT:
            break
    rows = pivots.values()
    return [row for row in rows if row & products], [row for row in rows if not row & products]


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
    result: list[int] = []
    for first in range(0, len(polynomials), _EQUATIONS_A_TABLE):
        if should_stop():
            raise InterruptedError
        some = polynomials[first : first + _EQUATIONS_A_TABLE]
        table = tables.substituted(tables.from_polynomials(some, n), rules)
        result += tables.to_polynomials(table, len(some))
    return result
