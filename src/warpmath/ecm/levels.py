"""The loop that climbs through the digit levels: plan from the journal, run a batch, repeat."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import gmpy2
from gmpy2 import mpz

from warpmath.devices.base import Device
from warpmath.ecm import costs, placement
from warpmath.ecm.advice import Advice, best_sieve
from warpmath.ecm.batch import Kernels
from warpmath.ecm.curves import Sigma
from warpmath.ecm.factors import Factors
from warpmath.ecm.job import CurveJob
from warpmath.ecm.parameters import DEFAULT_PARAM, MAX_DIGITS, RANDOM_SIGMAS, Work
from warpmath.ecm.planner import Effort
from warpmath.ecm.rates import Rates
from warpmath.ecm.rounds import Rounds
from warpmath.jobs import runner, spans
from warpmath.jobs.events import Progress
from warpmath.jobs.journal import History
from warpmath.jobs.search import Search
from warpmath.jobs.units import Record

# The classic effort for a factor of 20 digits, and how it grows with each digit more. Only for
# judging whether a number is worth starting a GPU.
_CURVES_AT_20_DIGITS, _B1_AT_20_DIGITS = 100, 11_000
_CURVES_GROWTH, _B1_GROWTH = 1.25, 1.36


class Climb:
    def __init__(
        self,
        n: mpz,
        factors: Factors,
        limit: int | None,
        done_digits: int,
        pm1: Rounds,
        search: Search,
    ) -> None:
        self._factors, self._limit, self._search = factors, limit, search
        self._done_digits, self._pm1 = done_digits, pm1
        self._advised: set[Advice] = set()
        self.device_names: list[str] = []
        keys = (key for key in search.journal.jobs() if "method" not in key)  # P-1's have one.
        jobs = [job for job in map(CurveJob.from_key, keys) if n % job.n == 0]
        self._histories = {job: runner.verified_history(job, search) for job in jobs}
        self._rates: dict[tuple[str, mpz], Rates] = {}
        for job, history in self._histories.items():
            self._accept(job, history.finds)

    def run(self) -> None:
        self._pm1.begin()
        if self._limit and self._done_digits >= self._limit:
            return
        for job, history in list(self._histories.items()):
            if history.unfinished and self._is_useful(job) and not self._search.stop_reason():
                self._run(job, history.unfinished[-1].stop, self._devices(job.n))
        while not self._search.stop_reason():
            self._pm1.begin()
            for due in self.advice():
                if due not in self._advised:
                    self._advised.add(due)
                    due.announce()
            levels = [(self._effort(n).level, n) for n in self._factors.composites()]
            if not levels or min(levels)[0] >= (self._limit or MAX_DIGITS + 1):
                return
            self._run_next(min(levels)[1])

    def advice(self) -> tuple[Advice, ...]:
        """For each composite whose level has reached the point where a sieve is better."""
        factors = self._factors
        sieves = (best_sieve(n, factors.algebraic_part(n)) for n in factors.composites())
        return tuple(s for s in sieves if self._effort(mpz(s.value)).level >= s.ecm_digits)

    def work(self) -> tuple[Work, ...]:
        curves: Counter[tuple[int, int]] = Counter()
        for job, history in self._histories.items():
            cut_short_by_a_find = () if self._is_useful(job) else history.unfinished
            curves[job.b1, job.b2] += spans.size(*history.covered, *cut_short_by_a_find)
        return tuple(Work(*bounds, count) for bounds, count in sorted(curves.items()) if count)

    def level(self) -> int:
        """The lowest level among the composites; with none left, that of the largest factor."""
        parts = self._factors.composites() or [mpz(self._factors.all()[-1].value)]
        return min(self._effort(n).level for n in parts)

    def _run_next(self, n: mpz) -> None:
        search, devices = self._search, self._devices(n)
        for device in devices:
            if (device.label, n) not in self._rates:
                self._rates[device.label, n] = Rates.of(Kernels(device, n))
        rates = [self._rates[device.label, n] for device in devices]
        if self._pm1.deepen(n, self._planned_seconds(n, rates)):
            return
        # Without a journal, a batch that the time limit cuts off is lost.
        seconds = float("inf") if search.journal.path else search.seconds_left()
        plan = self._effort(n).plan(self._most_digits(n), rates, seconds)
        first = search.draw(RANDOM_SIGMAS, f"factor {n} {plan.b1} {plan.b2}")
        job = CurveJob(n, Sigma(DEFAULT_PARAM, first), plan.b1, plan.b2)
        done = spans.size(*self._histories[job].covered) if job in self._histories else 0
        sizes = {device.label: size for device, size in zip(devices, plan.sizes, strict=True)}
        self._run(replace(job, sizes=sizes), done + plan.curves, devices)

    def _planned_seconds(self, n: mpz, rates: Sequence[Rates]) -> float:
        """How long the curves that n has had take on these devices together."""
        seconds = 0.0
        for job, history in self._histories.items():
            if job.n % n == 0 and (curves := spans.size(*history.covered)):
                products = costs.curve_products(job.b1, job.b2, DEFAULT_PARAM)
                seconds += 1 / sum(1 / device.seconds(curves, products) for device in rates)
        return seconds

    def _run(self, job: CurveJob, end: int, devices: list[Device]) -> None:
        search = self._search
        self.device_names += [d.name for d in devices if d.name not in self.device_names]
        before = spans.size(*self._histories[job].covered) if job in self._histories else 0
        effort = self._effort(job.n)

        def report(done: float, rate: float) -> None:
            goal = self._limit or effort.next_level()
            share, curves_left = effort.toward(goal, job.b1, job.b2, done - before)
            seconds = max(curves_left, end - done) / rate if rate else None
            task = f"{effort.level} digits reached, toward {goal} at B1={job.b1}"
            search.emit(Progress(task, share, rate, "curves", seconds))

        runner.run(job, range(end), devices, search, partial(self._accept, job), report)
        self._histories[job] = search.journal.history(job.key)

    def _accept(self, job: CurveJob, finds: Sequence[Record]) -> runner.Verdict:
        for find in finds:
            how = "by trial division"
            if find["curves"]:
                curve = f"sigma {job.sigma.plus(find['curves'][0])}, B1={job.b1}, B2={job.b2}"
                how = f"in stage {find['stage']} with {curve}"
            self._factors.split(mpz(find["factor"]), how)
        return runner.Verdict.FINISH_UNITS if self._is_useful(job) else runner.Verdict.STOP

    def _is_useful(self, job: CurveJob) -> bool:
        return any(gmpy2.gcd(job.n, n) > 1 for n in self._factors.composites())

    def _effort(self, n: mpz) -> Effort:
        """Curves on a multiple of n count for n, unless they found n itself all at once."""
        relevant = {job: history for job, history in self._histories.items() if job.n % n == 0}
        found = [mpz(find["factor"]) for history in relevant.values() for find in history.finds]
        is_a_find = any(factor % n == 0 for factor in found)
        work = (
            Work(job.b1, job.b2, _clean_curves(history))
            for job, history in relevant.items()
            if job.n == n or not is_a_find
        )
        return Effort(work, 0 if is_a_find else self._done_digits)

    def _most_digits(self, n: mpz) -> int:
        return min(self._limit or MAX_DIGITS, (gmpy2.num_digits(n) + 1) // 2)

    def _devices(self, n: mpz) -> list[Device]:
        extra = self._most_digits(n) - 20
        b1 = int(_B1_AT_20_DIGITS * _B1_GROWTH**extra)
        products = costs.stage1_products(b1, DEFAULT_PARAM)
        curves = _CURVES_AT_20_DIGITS * _CURVES_GROWTH**extra
        return placement.devices_for(self._search.devices, n, curves, products)


def _clean_curves(history: History) -> int:
    """The finished curves without a find. One with a find may have ended before its stage 2."""
    finders = {curve for find in history.finds for curve in find["curves"]}
    finished = sum(any(curve in span for span in history.covered) for curve in finders)
    return spans.size(*history.covered) - finished
