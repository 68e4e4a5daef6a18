"""`warpmath factor`: the cheap methods, then P-1 and ECM at rising bounds.

NumPy is imported only if the cheap methods leave a composite, and a compiler only if P-1 does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Unpack

from gmpy2 import mpz

from warpmath.arith.algebraic import CUNNINGHAM_BASE
from warpmath.arith.expression import Evaluated, Integer, evaluated, integer
from warpmath.arith.small_factors import TRIAL_DIGITS
from warpmath.ecm.advice import Advice
from warpmath.ecm.factors import Bounds, Budget, Factor, Factors
from warpmath.ecm.parameters import MAX_DIGITS, Work
from warpmath.jobs.events import Found
from warpmath.jobs.search import Search, SearchOptions, SearchResult, Stopped

_BASES_A_LIST = 100_000  # For recognising b^k +- 1: a third of a second, shared among the numbers.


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
    done_digits: int | None
    """The level that was taken as done by others. It counts in `digits`, and not in `work`."""
    pm1: Bounds | None
    """The bounds that P-1 reached here on every composite left; with none left, its highest."""
    advice: tuple[Advice, ...]
    """For each composite left that is now better given to a sieve."""


def factor(
    n: Integer,
    *,
    digits: Integer | None = None,
    done_digits: Integer | None = None,
    **options: Unpack[SearchOptions],
) -> Factorization:
    """Factor n. Whatever is left when a limit is reached is labelled composite.

    Args:
        n: a positive integer, or an expression such as "2^256+1".
        digits: give up once factors of this length have had their expected number of curves.
        done_digits: take the levels up to this one as done by others, and start above it.
        options: device, threads, seed, time_limit, journal, progress and cancel.

    Raises:
        InputError: an argument or the journal cannot be used.
        DeviceError: a device cannot be used, or keeps giving wrong results.
    """
    (result,) = factor_each([n], digits=digits, done_digits=done_digits, **options)
    return result


def factor_each(
    inputs: Sequence[Integer],
    *,
    digits: Integer | None = None,
    done_digits: Integer | None = None,
    **options: Unpack[SearchOptions],
) -> Iterator[Factorization]:
    """`factor` for several numbers, with one journal and one time limit."""
    numbers = [evaluated(n, "the number", 1) for n in inputs]
    limit = None if digits is None else int(integer(digits, "digits", 1, MAX_DIGITS))
    done = 0 if done_digits is None else int(integer(done_digits, "done digits", 0, MAX_DIGITS))
    budget = _budget(len(numbers))
    question = {"command": "factor", "numbers": [str(number.value) for number in numbers]}
    with Search(question, **options) as search:
        for number in numbers:
            yield _factor(number, limit, done, budget, search)


def _budget(count: int) -> Budget:
    bases = min(Budget.largest_base, _BASES_A_LIST // max(count, 1))
    return Budget(largest_base=max(CUNNINGHAM_BASE, bases))


def _factor(
    number: Evaluated, limit: int | None, done: int, budget: Budget, search: Search
) -> Factorization:
    def announce(part: Factor, how: str) -> None:
        search.emit(Found(part.value, f"{part.status} factor {mpz(part.value)} found {how}"))

    n, started = number.value, monotonic()
    factors = Factors(n, search.stop_reason, announce, budget, number.powers)
    work: tuple[Work, ...] = ()
    advice: tuple[Advice, ...] = ()
    bounds = None
    level, devices = TRIAL_DIGITS, ["cpu"]
    if factors.composites():
        from warpmath.ecm.levels import Climb
        from warpmath.ecm.rounds import Rounds

        pm1 = Rounds(n, factors, budget.pm1_b1, done, search)
        climb = Climb(n, factors, limit, done, pm1, search)
        climb.run()
        bounds, advice = pm1.bounds(), climb.advice()
        work, level, devices = climb.work(), climb.level(), climb.device_names or devices
    complete = all(part.status.endswith("prime") for part in factors.all())
    stopped: Stopped = "exhausted"
    if not complete:
        reached = limit is not None and level >= limit and factors.composites()
        stopped = "limit" if reached else search.stop_reason() or "limit"
    return Factorization(
        input=str(number),
        n=int(n),
        factors=factors.all(),
        work=work,
        digits=level,
        done_digits=done or None,
        pm1=bounds,
        advice=advice,
        complete=complete,
        stopped=stopped,
        devices=tuple(devices),
        seconds=monotonic() - started,
    )
