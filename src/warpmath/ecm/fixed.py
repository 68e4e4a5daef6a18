"""`warpmath ecm`: curves at bounds that the user chooses."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Unpack

import gmpy2
from gmpy2 import mpz

from warpmath.arith import primality, small_factors
from warpmath.arith.expression import Integer, integer
from warpmath.ecm import costs, parameters, placement, planner, savefile
from warpmath.ecm.curves import Sigma
from warpmath.ecm.job import CurveJob
from warpmath.errors import InputError
from warpmath.jobs import runner, spans
from warpmath.jobs.events import Found, Progress
from warpmath.jobs.search import Search, SearchOptions, SearchResult, Stopped
from warpmath.jobs.units import Record

_PRESUMED_CURVES = 10_000  # For choosing a device, when curves run until a find.


@dataclass(frozen=True)
class Find:
    factor: int
    """A proper factor of n, which may be composite."""
    stage: int
    """1 or 2; or 0 if it needed no curve, as for an even n or a perfect power."""
    sigma: str | None
    """The curve, as PARAM:SIGMA; None in stage 0."""


@dataclass(frozen=True, kw_only=True)
class Result(SearchResult):
    input: str
    n: int
    b1: int
    b2: int
    """0 if there was no stage 2."""
    curves: int
    """How many were finished."""
    finds: tuple[Find, ...]
    """One for each curve and factor, in order of sigma."""
    cofactor: int
    """n divided by the least common multiple of the factors."""
    param: int
    covered: tuple[range, ...]
    """The sigmas of the finished curves."""


def run(
    n: Integer,
    b1: Integer,
    b2: Integer | None = None,
    *,
    curves: Integer | None = None,
    sigma: Integer | tuple[int, Integer] | None = None,
    save: str | os.PathLike[str] | None = None,
    **options: Unpack[SearchOptions],
) -> Result:
    """Run ECM on n, stopping after the first batch with a find.

    Args:
        n: an integer or an expression, as are the bounds.
        b1: stage 1 multiplies by lcm(1, ..., b1).
        b2: stage 2 covers every prime in (b1, b2]. 0 skips it; None leaves it to the planner.
        curves: how many to run; None runs until a find.
        sigma: the first curve, as "PARAM:SIGMA"; curve i has SIGMA + i. None starts at random.
        save: a new file for the stage-1 residues, in GMP-ECM's format.
        options: device, threads, seed, time_limit, journal, progress and cancel.

    Raises:
        InputError: an argument or a file cannot be used.
        DeviceError: a device cannot be used, or keeps giving wrong results.
    """
    (result,) = run_each([n], b1, b2, curves=curves, sigma=sigma, save=save, **options)
    return result


def run_each(
    inputs: Sequence[Integer],
    b1: Integer,
    b2: Integer | None = None,
    *,
    curves: Integer | None = None,
    sigma: Integer | tuple[int, Integer] | None = None,
    save: str | os.PathLike[str] | None = None,
    **options: Unpack[SearchOptions],
) -> Iterator[Result]:
    """`run` for several numbers, with one journal, one save file and one time limit."""
    numbers = [integer(n, "the number", 1) for n in inputs]
    b1 = int(integer(b1, "B1", 1, parameters.MAX_B1))
    b2 = None if b2 is None else int(integer(b2, "B2", 0, parameters.MAX_B2))
    b2 = 0 if b2 is not None and b2 <= b1 else b2
    count = None if curves is None else int(integer(curves, "curves", 1, parameters.MAX_CURVES))
    first = None if sigma is None else parameters.read_sigma(sigma)
    limit = parameters.curve_limit(first, count) if first else count or parameters.MAX_CURVES
    journal = options.get("journal")
    if save is not None and journal and os.path.realpath(save) == os.path.realpath(journal):
        raise InputError("the save file and the journal must be different files")
    if save is not None and os.path.lexists(save) and not (journal and os.path.exists(journal)):
        raise InputError(f"the save file {save} exists, and is never overwritten")
    question = {
        "command": "ecm",
        "numbers": [*map(str, numbers)],
        "b1": b1,
        "b2": b2,
        "sigma": first and str(first),
        "save": save is not None,
    }
    with Search(question, **options) as search, ExitStack() as files:
        param = first.param if first else parameters.DEFAULT_PARAM
        if b2 is None:
            b2 = search.journal.remember("b2", planner.default_b2(b1, param))
        file = None
        if save is not None:
            file = files.enter_context(savefile.SaveFile(save, not search.journal.is_new))
        for typed, n in zip(inputs, numbers, strict=True):
            start = first or Sigma(param, search.draw(parameters.RANDOM_SIGMAS, f"ecm {n}"))
            saver = partial(file.add, savefile.spelling(typed, n)) if file else None
            job = CurveJob(n, start, b1, b2, on_residues=saver)
            yield _Run(job, limit, count is None, search).result(
                typed if isinstance(typed, str) else str(n)
            )


class _Run:
    def __init__(self, job: CurveJob, limit: int, until_find: bool, search: Search) -> None:
        self._job, self._limit, self._until_find, self._search = job, limit, until_find, search
        self._announced: set[int] = set()

    def result(self, text: str) -> Result:
        job, search, started = self._job, self._search, monotonic()
        records: Sequence[Record] = ()
        covered: spans.Spans = ()
        names, settled = ["cpu"], True
        if plain := _plain_factor(job.n):
            records = [{"factor": str(plain), "stage": 0, "curves": []}]
            self._announce(records)
        elif self._needs_curves():
            products = costs.curve_products(job.b1, job.b2, job.sigma.param)
            expected = _PRESUMED_CURVES if self._until_find else self._limit
            devices = placement.devices_for(search.devices, job.n, expected, products)
            names = [device.name for device in devices]
            runner.run(job, range(self._limit), devices, search, self._announce, self._report)
            history = search.journal.history(job.key)
            records, covered = history.finds, spans.clip(history.covered, range(self._limit))
            settled = bool(records) and not spans.clip(history.unfinished, range(self._limit))
        finds = self._finds(records)
        exhausted = spans.size(*covered) == self._limit
        stopped: Stopped = "found" if finds else "exhausted"
        if not (settled or exhausted):
            stopped = search.stop_reason() or stopped
        first = job.sigma.value
        return Result(
            input=text,
            n=int(job.n),
            b1=job.b1,
            b2=job.b2,
            curves=spans.size(*covered),
            finds=finds,
            cofactor=int(job.n // gmpy2.lcm(1, *{find.factor for find in finds})),
            param=job.sigma.param,
            covered=tuple(range(first + span.start, first + span.stop) for span in covered),
            complete=exhausted or (settled and (self._until_find or not covered)),
            stopped=stopped,
            devices=tuple(names),
            seconds=monotonic() - started,
        )

    def _needs_curves(self) -> bool:
        """A prime gets the curves that were asked for, but is not searched for ever."""
        n = self._job.n
        if n <= 2 or not self._until_find:
            return bool(n > 2)
        return primality.classify(n, self._search.stop_reason) in ("composite", "unknown")

    def _finds(self, records: Sequence[Record]) -> tuple[Find, ...]:
        found = {
            (curve, record["stage"], int(mpz(record["factor"])))
            for record in records
            for curve in record["curves"] or [-1]
        }
        return tuple(
            Find(factor, stage, str(self._job.sigma.plus(curve)) if stage else None)
            for curve, stage, factor in sorted(found)
        )

    def _announce(self, records: Sequence[Record]) -> runner.Verdict:
        for find in self._finds(records):
            if find.factor not in self._announced:
                self._announced.add(find.factor)
                self._search.emit(Found(find.factor, describe(find)))
        return runner.Verdict.FINISH_UNITS

    def _report(self, done: float, rate: float) -> None:
        job, endless = self._job, self._until_find
        task = f"B1={job.b1} B2={job.b2}, {done:.0f}{'' if endless else f'/{self._limit}'} curves"
        fraction = None if endless else done / self._limit
        seconds = None if endless or not rate else (self._limit - done) / rate
        self._search.emit(Progress(task, fraction, rate, "curves", seconds))


def describe(find: Find) -> str:
    how = f"in stage {find.stage} with sigma {find.sigma}" if find.stage else "without a curve"
    return f"factor {mpz(find.factor)} found {how}"


def _plain_factor(n: mpz) -> mpz | None:
    """A proper factor of a number that curves cannot split: an even one, or a perfect power."""
    if n > 2 and n % 2 == 0:
        power_of_two = n & -n
        return power_of_two if power_of_two < n else mpz(2)
    root = small_factors.perfect_power(n)[0] if n > 2 else n
    return root if root < n else None
