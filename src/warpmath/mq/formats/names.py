"""The names of variables."""

import re
from collections import Counter
from collections.abc import Iterable

from warpmath.errors import InputError
from warpmath.mq.formats.limits import check_variables
from warpmath.text import excerpt

IDENTIFIER = r"[^\W\d]\w*"
# Also x[1] and R.1 as in Magma, and x(1) as in Bosphorus and PolyBoRi.
NAME = rf"{IDENTIFIER}(?:(?:\[[0-9]+\])+|\([0-9]+\)|\.[0-9]+)?"
FIELDS = r"(?:GF|FiniteField|GaloisField|Zmod|Integers|IntegerModRing|IntegerRing)"

_NAME = re.compile(NAME)
_FIELD = re.compile(rf"{FIELDS}\([0-9]+\)", re.IGNORECASE)
_DIGITS = re.compile("([0-9]+)")
_RUN_TOGETHER = re.compile(r"(\D_?)[0-9]+(?:\1[0-9]+)+")


def spelling(name: str) -> str:
    """x(3) is x3."""
    stem, bracket, index = name.partition("(")
    return f"{stem}{index[:-1].lstrip('0') or 0}" if bracket and _NAME.fullmatch(name) else name


def check_not_field(name: str) -> None:
    """GF(31) is spelt like x(31)."""
    if _FIELD.fullmatch(name):
        raise InputError(f"{excerpt(name)} is a field, not a variable")


def numbered(count: int, pattern: str = "x{}", first: int = 1) -> tuple[str, ...]:
    check_variables(count)
    return tuple(pattern.format(index) for index in range(first, first + count))


def natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """x2 comes before x10."""

    def key(name: str) -> tuple[list[tuple[int, str]], str]:
        parts = enumerate(_DIGITS.split(name))
        return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in parts], name

    return tuple(sorted(names, key=key))


def declared(names: Iterable[str]) -> tuple[str, ...]:
    result = tuple(map(spelling, names))
    check_variables(len(result))
    name, count = Counter(result).most_common(1)[0]
    if count > 1:
        raise InputError(f"the variable {excerpt(name)} is declared twice")
    return result


def listed(text: str) -> tuple[str, ...]:
    """From `x, y, z`."""
    check_variables(text.count(",") + 1)
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if not _NAME.fullmatch(name):
            raise InputError(f"'{excerpt(name, 40)}' is not the name of a variable")
        check_not_field(name)
    return declared(names)


def is_list(text: str) -> bool:
    return all(_NAME.fullmatch(name.strip()) for name in text.split(",", 100)[:100])


def run_together(names: tuple[str, ...]) -> str | None:
    """A name that seems to be a product without its *: x1x2, or xy beside x and y."""
    known = set(names)
    products = (n for n in names if _RUN_TOGETHER.fullmatch(n) or (n[1:] and set(n) <= known))
    return next(products, None)


def twins(names: Iterable[str]) -> tuple[str, str] | None:
    """Two names that differ only in letter case."""
    seen: dict[str, str] = {}
    for name in natural_order(names):
        if (other := seen.setdefault(name.lower(), name)) != name:
            return other, name
    return None
