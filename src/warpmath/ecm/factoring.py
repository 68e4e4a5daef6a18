"""`warpmath factor`: the cheap methods, then ECM at rising bounds.

Nothing here imports NumPy or starts a compiler until a composite is left for ECM.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Unpack

from gmpy2 import mpz

from warpmath.arith.expression import Integer, integer
from warpmath.arith.small_factors import TRIAL_DIGITS
from warpmath.ecm.factors import Factor, Factors
from warpmath.ecm.parameters import MAX_DIGITS, Work
from warpmath.jobs.events import Found
from warpmath.jobs.search import Search, SearchOptions, SearchResult, Stopped


@dataclass(frozen=True, kw_only=True)
class Factorization(SearchResult):
    input: str
    n: int
    factors: tuple[Factor, ...]
    """Ascending. With their exponents they multiply to n."""
    work: tuple[Work, ...]
    """The curves run at each pair of bounds. A batch that a find ended early counts whole."""
    digits: int
    """The level reached: factors of this length have had their expected number of curves."""


def factor(
    n: Integer, *, digits: Integer | None = None, **options: Unpack[SearchOptions]
) -> Factorization:
    """Factor n. Whatever is left when a limit is reached is labelled composite.

    Args:
        n: a positive integer, or an expression such as "2^256+1".
        digits: give up once factors of this length have had their expected number of curves.
        options: device, threads, seed, time_limit, journal, progress and cancel.

    Raises:
        InputError: an argument or the journal cannot be used.
        DeviceError: a device cannot be used, or keeps giving wrong results.
    """
    (result,) = factor_each([n], digits=digits, **options)
    return result


def factor_each(
    inputs: Sequence[Integer], *, digits: Integer | None = None, **options: Unpack[SearchOptions]
) -> Iterator[Factorization]:
    """`factor` for several numbers, with one journal and one time limit."""
    numbers = [integer(n, "the number", 1) for n in inputs]
    limit = None if digits is None else int(integer(digits, "digits", 1, MAX_DIGITS))
    with Search({"command": "factor", "numbers": [*map(str, numbers)]}, **options) as search:
        for typed, n in zip(inputs, numbers, strict=True):
            yield _factor(typed if isinstance(typed, str) else str(n), n, limit, search)


def _factor(text: str, n: mpz, limit: int | None, search: Search) -> Factorization:
    def announce(part: Factor, how: str) -> None:
        search.emit(Found(part.value, f"{part.status} factor {mpz(part.value)} found {how}"))

    started = monotonic()
    factors = Factors(n, search.stop_reason, announce)
    work: tuple[Work, ...] = ()
    level, devices = TRIAL_DIGITS, ["cpu"]
    if factors.composites():
        from warpmath.ecm.levels import Climb

        climb = Climb(n, factors, limit, search)
        climb.run()
        work, level, devices = climb.work(), climb.level(), climb.device_names or devices
    complete = all(part.status.endswith("prime") for part in factors.all())
    stopped: Stopped = "exhausted"
    if not complete:
        reached = limit is not None and level >= limit and factors.composites()
        stopped = "limit" if reached else search.stop_reason() or "limit"
    return Factorization(
        input=text,
        n=int(n),
        factors=factors.all(),
        work=work,
        digits=level,
        complete=complete,
        stopped=stopped,
        devices=tuple(devices),
        seconds=monotonic() - started,
    )
