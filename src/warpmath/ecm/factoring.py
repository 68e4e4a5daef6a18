"""`warpmath factor`: the cheap methods, then P-1 and ECM at rising bounds.

NumPy is imported only if the cheap methods leave a composite, and a compiler only if P-1 does.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple, Unpack

from gmpy2 import mpz

from warpmath.arith.expression import Evaluated, Integer, integer
from warpmath.arith.small_factors import TRIAL_DIGITS
from warpmath.ecm.advice import Advice
from warpmath.ecm.factors import Bounds, Budget, Factor, Factors, Swept
from warpmath.ecm.parameters import LEAST_SWEPT, MAX_DIGITS, Work, read_numbers
from warpmath.errors import excerpt
from warpmath.jobs.events import Found, Progress
from warpmath.jobs.search import Search, SearchOptions, SearchResult, Stopped

if TYPE_CHECKING:
    from warpmath.ecm.levels import Series
    from warpmath.ecm.pm1_rounds import Rounds


@dataclass(frozen=True, kw_only=True, repr=False)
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


def factor_many(
    numbers: Iterable[Integer],
    *,
    digits: Integer | None = None,
    done_digits: Integer | None = None,
    **options: Unpack[SearchOptions],
) -> tuple[Factorization, ...]:
    """`factor` for each of the numbers, which share launches, a journal and a time limit."""
    return tuple(factor_each(numbers, digits=digits, done_digits=done_digits, **options))


def factor_each(
    inputs: Iterable[Integer],
    *,
    digits: Integer | None = None,
    done_digits: Integer | None = None,
    **options: Unpack[SearchOptions],
) -> Iterator[Factorization]:
    """`factor_many`, with each result as soon as it is known."""
    numbers = read_numbers(inputs)
    limit = None if digits is None else int(integer(digits, "digits", 1, MAX_DIGITS))
    done = 0 if done_digits is None else int(integer(done_digits, "done digits", 0, MAX_DIGITS))
    question = {"command": "factor", "numbers": [str(number.value) for number in numbers]}
    distinct = {number.value: number for number in reversed(numbers)}
    with Search(question, **options) as search:
        work = _Factoring(len(distinct), limit, done, search)
        begun: dict[mpz, _Begun] = {}
        if len(distinct) >= LEAST_SWEPT:
            begun = work.sweep([*reversed(distinct.values())])
        results: dict[mpz, Factorization] = {}
        for number in numbers:
            if earlier := results.get(n := number.value):
                yield replace(earlier, input=str(number))
            else:
                results[n] = work.finish(begun.pop(n) if begun else work.begin(number), number)
                yield results[n]


class _Begun(NamedTuple):
    state: Swept
    pm1: Rounds | None
    """None if the cheap methods left no composite."""
    started: float


class _Factoring:
    def __init__(self, count: int, limit: int | None, done: int, search: Search) -> None:
        self._count, self._limit, self._done, self._search = count, limit, done, search
        self._budget = Budget.shared_by(count)
        self._earlier: list[Series] | None = None

    def begin(self, number: Evaluated) -> _Begun:
        """The cheap methods."""
        search, started = self._search, monotonic()
        owner = f"{excerpt(number, 30)}: " if self._count > 1 else ""

        def announce(part: Factor, how: str) -> None:
            text = f"{owner}{part.status} factor {mpz(part.value)} found {how}"
            search.emit(Found(part.value, text))

        factors = Factors(number.value, search.stop_reason, announce, self._budget, number.powers)
        if not factors.composites():
            return _Begun(Swept(factors), None, started)
        from warpmath.ecm.pm1_rounds import Rounds

        pm1 = Rounds(number.value, factors, self._budget.pm1_b1, self._done, search)
        return _Begun(Swept(factors), pm1, started)

    def sweep(self, numbers: list[Evaluated]) -> dict[mpz, _Begun]:
        """The cheap methods and P-1's first round on each, then the lower levels on all at once."""
        begun, started = {}, monotonic()
        for count, number in enumerate(numbers, 1):
            begun[number.value] = each = self.begin(number)
            if each.pm1:  # Without the journal, whose later finds would change what is swept.
                each.pm1.begin()
            rate = count / max(monotonic() - started, 1e-6)
            left = (len(numbers) - count) / rate
            self._search.emit(
                Progress("small factors", count / len(numbers), rate, "numbers", left)
            )
        if hard := [each.state for each in begun.values() if each.pm1]:
            from warpmath.ecm.sweep import sweep

            sweep(hard, self._limit, self._done, self._search)
        return begun

    def finish(self, begun: _Begun, number: Evaluated) -> Factorization:
        (state, pm1, started), search, limit = begun, self._search, self._limit
        n, factors = number.value, state.factors
        work: tuple[Work, ...] = ()
        advice: tuple[Advice, ...] = ()
        level, devices = TRIAL_DIGITS, ["cpu"]
        if pm1:
            from warpmath.ecm import levels

            if self._earlier is None:
                self._earlier = levels.journaled(search.journal)
            pm1.use_journal()
            earlier = [series for series in self._earlier if n % series.n == 0]
            climb = levels.Climb(state, earlier, limit, self._done, pm1, search)
            climb.run()
            work, level, advice = climb.work(), climb.level(), climb.advice()
            devices = climb.device_names or devices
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
            done_digits=self._done or None,
            pm1=pm1.bounds() if pm1 else None,
            advice=advice,
            complete=complete,
            stopped=stopped,
            devices=tuple(devices),
            seconds=monotonic() - started,
        )
