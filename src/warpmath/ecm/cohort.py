"""Run the tasks of one size class, a round at a time.

A round gives each number its next few curves, and those with a find then drop out. A list's rounds
are chosen for the device at hand, so the journal remembers them. A number alone needs no such
record: its rounds are one job that grows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from gmpy2 import mpz

from warpmath.arith import primality
from warpmath.devices.base import Device
from warpmath.ecm import placement, savefile
from warpmath.ecm.curves import Sigma
from warpmath.ecm.job import CurveJob
from warpmath.ecm.lineup import Curves, Grid, Lineup, Roster
from warpmath.ecm.parameters import RANDOM_SIGMAS
from warpmath.ecm.tasks import Task, expected_curves
from warpmath.jobs import runner, spans
from warpmath.jobs.events import Progress
from warpmath.jobs.search import Search
from warpmath.jobs.units import Record

_FIRST_HEIGHT, _GROWTH = 8, 3
_ROUND_SECONDS = 2.0  # Long enough to make a round's last, short batch a small share.


class Cohort:
    def __init__(
        self,
        members: list[Task],
        search: Search,
        file: savefile.SaveFile | None,
        on_find: Callable[[Task, tuple[int, int, mpz]], None],
    ) -> None:
        self.members, self._search, self._file, self._on_find = members, search, file, on_find
        self.devices: list[Device] = []
        self._settings, n = members[0].settings, members[0].n
        self._bits = max(task.n.bit_length() for task in members) if len(members) > 1 else None
        self._first = self._settings.first_sigma or search.draw(RANDOM_SIGMAS, f"ecm {n}")
        self._must_test = self._settings.until_find

    def rounds(self, takes_turns: bool) -> Iterator[None]:
        """Yields after each round. Unless it `takes_turns`, a number alone has just one."""
        return self._alone(takes_turns) if self._bits is None else self._together()

    def _alone(self, takes_turns: bool) -> Iterator[None]:
        (task,) = self.members
        task.settled = bool(self._primes(self.members))
        while not task.settled and task.curves < task.limit:
            job = self._job(self.members, range(task.limit))
            if takes_turns and not self._search.stop_reason():
                history = self._search.journal.history(job.key)
                begun = max(
                    (span.stop for span in (*history.covered, *history.unfinished)), default=0
                )
                job = replace(job, count=min(task.limit, begun + self._height(self.members, begun)))
            task.curves, task.covered = 0, []
            if not self._run(job, self.members):
                return
            yield

    def _together(self) -> Iterator[None]:
        active, row = self.members, 0
        name = f"round {self._settings.name} {active[0].n}"
        while active:
            plan = self._search.journal.remember(f"{name} {row}", partial(self._plan, active, row))
            if not plan:
                return
            for index in plan["primes"]:
                active[index].settled = True
            if active := [task for task in active if not task.settled]:
                end = min(row + plan["height"], max(task.limit for task in active))
                if not self._run(self._job(active, range(row, end)), active):
                    return
                active, row = (
                    [task for task in active if not task.settled and task.limit > end],
                    end,
                )
            yield

    def _plan(self, active: list[Task], row: int) -> Record | None:
        primes = self._primes(active)
        if self._search.stop_reason():
            return None
        rest = [task for index, task in enumerate(active) if index not in primes]
        return {"primes": sorted(primes), "height": self._height(rest, row) if rest else 1}

    def _primes(self, tasks: list[Task]) -> set[int]:
        """Their indices, if the search has no end. A prime gets only curves that were asked for."""
        wanted, self._must_test, stop = self._must_test, False, self._search.stop_reason
        return {
            index
            for index, task in enumerate(tasks if wanted else ())
            if not stop() and primality.classify(task.n, stop).endswith("prime")
        }

    def _height(self, tasks: list[Task], row: int) -> int:
        """The curves for each number that fill a few of the devices' batches.

        Early rounds are lower, since easy numbers would flood the host with finds.
        """
        left = sum(max(1, task.limit - row) for task in tasks)
        job = replace(self._job(tasks, range(1)), count=left)
        workers = [job.worker(device) for device in self._choose_devices(job, tasks)]
        full = sum(worker.curves_in(_ROUND_SECONDS) for worker in workers) // len(tasks)
        wave = sum(worker.wave_curves for worker in workers) // len(tasks)
        return max(1, min(full, max(_FIRST_HEIGHT, wave, _GROWTH * row)))

    def _choose_devices(self, job: CurveJob, tasks: list[Task]) -> list[Device]:
        if not self.devices:
            effort = (job.curves.roster, expected_curves(tasks), job.products)
            self.devices = placement.devices_for(self._search.devices, *effort)
        return self.devices

    def _job(self, tasks: list[Task], rows: range) -> CurveJob:
        """Each task's curves in these rows."""
        settings, roster = self._settings, Roster([task.n for task in tasks], self._bits)
        curves: Curves = Grid(roster, Sigma(settings.param, self._first + rows.start))
        count = len(tasks) * spans.size(rows)
        if tasks[0].saved:
            lines = [task.saved[rows.start : rows.stop] for task in tasks]
            members = np.repeat(np.arange(len(tasks)), [*map(len, lines)])
            sigmas = np.array([line.sigma.value for each in lines for line in each], object)
            starts = np.array([line.x for each in lines for line in each], object)
            curves = Lineup(roster, settings.param, members, sigmas, starts, settings.done)
            count = len(members)
        return CurveJob(curves, settings.b1, settings.b2, count)

    def _run(self, job: CurveJob, tasks: list[Task]) -> bool:
        """Whether the job came to its end. `tasks` are its roster."""
        search, curves, items = self._search, job.curves, range(job.count)
        before = sum(task.curves for task in self.members)
        total = before + sum(task.limit - task.curves for task in tasks)
        if self._file:
            texts = {t.n: t.text if t.saved else savefile.spelling(t.text, t.n) for t in tasks}
            job = replace(job, on_residues=self._file.writer(texts))

        def accept(records: Sequence[Record]) -> runner.Verdict:
            for record in records:
                stage, factor = record["stage"], mpz(record["factor"])
                for item in filter(items.__contains__, record["curves"] or [0]):
                    sigma = curves.sigma(item).value if stage else 0
                    self._on_find(tasks[curves.member(item)], (sigma, stage, factor))
            is_over = not curves.roster.is_list and tasks[0].finds
            return runner.Verdict.FINISH_UNITS if is_over else runner.Verdict.CONTINUE

        def report(done: float, rate: float) -> None:
            done, endless = before + done, self._settings.until_find
            numbers = f"{len(tasks):,} numbers, " if curves.roster.is_list else ""
            count = f"{done:.0f}" if endless else f"{done:.0f}/{total}"
            fraction = None if endless else done / total
            seconds = None if endless or not rate else (total - done) / rate
            task = f"{numbers}B1={job.b1} B2={job.b2}, {count} curves"
            search.emit(Progress(task, fraction, rate, "curves", seconds))

        runner.run(job, items, self._choose_devices(job, tasks), search, accept, report)
        history = search.journal.history(job.key)
        covered = spans.clip(history.covered, items)
        for span in covered:
            for member, sigmas in curves.by_member(span):
                tasks[member].cover(sigmas)
        ended = spans.size(*covered) == job.count
        if not curves.roster.is_list and tasks[0].finds:
            ended = not spans.clip(history.unfinished, items)
        for task in tasks:
            task.settled = ended and bool(task.finds)
        return ended
