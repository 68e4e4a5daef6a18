"""Boolean polynomials of any degree, over named variables, and the system that they end up in.

The order of the variables may be known only at the end, and a cubic term may yet cancel. So a
polynomial stays a set of monomials until `Equations.system` packs it.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from warpmath.errors import InputError
from warpmath.mq.formats import headings, limits, names
from warpmath.mq.formats.passage import Passage
from warpmath.mq.system import CONSTANT, System, term
from warpmath.text import excerpt

Monomial = frozenset[str]
Polynomial = set[Monomial]

ONE: Monomial = frozenset()

# In factors of the terms that products give, beyond those that the text spells out. The first
# bounds memory, and lets two sums of 1,024 variables through. The second bounds time.
_FACTORS_AN_EQUATION = 5 << 19
_FACTORS_IN_ALL = 1 << 25


def total(monomials: Collection[Monomial]) -> Polynomial:
    distinct = set(monomials)
    return distinct if len(distinct) == len(monomials) else _odd(monomials)


def _odd(monomials: Iterable[Monomial]) -> Polynomial:
    return {monomial for monomial, count in Counter(monomials).items() if count & 1}


class Equations:
    def __init__(self, declared: tuple[str, ...] | None = None) -> None:
        self.declared = declared
        self._names = set(declared or ())
        self._monomials: dict[Monomial, Monomial] = {}  # One copy of each serves all equations.
        self._polynomials: list[tuple[Monomial, ...]] = []
        self._factors = self._earlier_factors = 0
        self.doubts = headings.Doubts()

    @property
    def count(self) -> int:
        return len(self._polynomials)

    def has_variable(self, name: str) -> bool:
        return name in self._names

    def variable(self, name: str) -> Monomial:
        if name not in self._names:
            if self.declared is not None:
                raise InputError(f"the variable {excerpt(name)} is not declared")
            limits.check_variables(len(self._names) + 1)
            self._names.add(name)
        return frozenset((name,))

    def product(self, a: Polynomial, b: Polynomial) -> Polynomial:
        if len(a) == len(b) == 1:
            return {min(a) | min(b)}
        degree = max(map(len, a), default=0) + max(map(len, b), default=0)
        self._factors += len(a) * len(b) * degree
        if (
            self._factors > _FACTORS_IN_ALL
            or self._factors - self._earlier_factors > _FACTORS_AN_EQUATION
        ):
            raise InputError("multiplying out the brackets gives too many terms")
        return _odd(x | y for x in a for y in b)

    def add(self, polynomial: Polynomial, place: Passage) -> None:
        if max(map(len, polynomial), default=0) > 2:
            raise _degree_error(polynomial, place)
        self._polynomials.append(tuple(map(self._monomials.setdefault, polynomial, polynomial)))
        self._earlier_factors = self._factors
        if len(self._polynomials) > limits.MAX_EQUATIONS:
            with place.blamed():
                limits.check_equations(len(self._polynomials))

    def check_signs(self, whole: Passage) -> None:
        """Text in which no product has its * would pass for a linear system."""
        if self.declared is None and all(len(monomial) < 2 for monomial in self._monomials):
            name = names.run_together(names.natural_order(self._names))
            if name and "*" not in whole.text:
                raise whole.error(
                    f"{excerpt(name)} may be a product: write it with *, or declare the variables",
                    max(0, whole.text.find(name)),
                )

    def check_case(self, whole: Passage) -> None:
        """An editor that begins each line with a capital makes a second variable of the first."""
        if self.declared is None and (twins := names.twins(self._names)):
            places = [re.search(rf"\b{re.escape(name)}(?!\w)", whole.text) for name in twins]
            raise whole.error(
                f"{' and '.join(map(excerpt, twins))} may be one variable or two: spell them "
                "alike, or declare the variables",
                max((place.start() for place in places if place), default=0),
            )

    def system(self, whole: Passage) -> System:
        self.doubts.check(self._polynomials)
        variables = self.declared or names.natural_order(self._names)
        with whole._replace(line=None).blamed():
            limits.check_equations(len(self._polynomials))
            limits.check_variables(len(variables))
            return System(variables, tuple(self._packed(variables)))

    def _packed(self, variables: tuple[str, ...]) -> Iterator[int]:
        index = {name: i for i, name in enumerate(variables)}
        bit_of, size = {}, 0
        for monomial in self._monomials:
            indexes = [index[name] for name in monomial]
            bit_of[monomial] = term(indexes[0], indexes[-1]) if indexes else CONSTANT
        for polynomial in self._polynomials:
            bits = [bit_of[monomial] for monomial in polynomial]
            packed = bytearray(max(bits, default=0) // 8 + 1)
            if (size := size + 8 * len(packed)) > limits.MAX_SYSTEM_BITS:
                raise InputError("there are too many equations for this many variables")
            for bit in bits:
                packed[bit >> 3] |= 1 << (bit & 7)
            yield int.from_bytes(packed, "little")


def reordered(system: System, variables: tuple[str, ...]) -> System:
    """The same equations over `variables`, which must include the system's own."""
    if variables == system.variables:
        return system
    equations, whole = Equations(variables), Passage("", "the system")
    linear = [equations.variable(name) for name in system.variables]
    monomials = [ONE, *(x | y for j, y in enumerate(linear) for x in linear[: j + 1])]
    for polynomial in system.polynomials:
        digits = f"{polynomial:b}"[::-1]
        equations.add({monomials[i] for i, digit in enumerate(digits) if digit == "1"}, whole)
    return equations.system(whole)


def _degree_error(polynomial: Polynomial, place: Passage) -> InputError:
    monomial = min((each for each in polynomial if len(each) > 2), key=sorted)
    text = "*".join(names.natural_order(monomial))
    degree = "is cubic" if len(monomial) == 3 else f"has degree {len(monomial)}"
    return place.error(
        f"the term {excerpt(text)} {degree}, and the equations must be quadratic",
        max(0, place.text.find(text)),
    )
