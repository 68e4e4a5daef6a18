"""Run tasks: a number alone as one job, and a size class of numbers together, in rounds.

A round gives each of a class's numbers its next few curves. Those with a find then drop out.
Classes and rounds are chosen for the device at hand, so the journal remembers them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import partial
from time import monotonic

import numpy as np
from gmpy2 import mpz

from warpmath.arith import primality, small_factors
from warpmath.devices.base import Device
from warpmath.ecm import costs, placement, savefile
from warpmath.ecm.curves import Sigma
from warpmath.ecm.job import CurveJob
from warpmath.ecm.lineup import Curves, Grid, Lineup, Roster
from warpmath.ecm.parameters import RANDOM_SIGMAS
from warpmath.ecm.tasks import Settings, Task, describe
from warpmath.errors import excerpt
from warpmath.jobs import runner, spans
from warpmath.jobs.events import Found, Progress
from warpmath.jobs.search import Search
from warpmath.jobs.units import Record

_PRESUMED_CURVES = 10_000  # For planning, when curves run until a find: shared among the numbers.
_FIRST_HEIGHT, _GROWTH = 8, 3
_ROUND_SECONDS = 2.0  # Long enough to make a round's last, short batch a small share.


class Schedule:
    def __init__(self, tasks: list[Task], search: Search, file: savefile.SaveFile | None) -> None:
        self._tasks, self._search, self._file = tasks, search, file
        self._announced: set[tuple[Task, mpz]] = set()

    def finished(self) -> Iterator[Task]:
        """Runs the tasks, and yields each in order, when it and all before it have ended."""
        alike = defaultdict(list)
        for task in self._tasks:
            if factor := _plain_factor(task.n):
                self._accept(task, (0, 0, factor))
            task.settled = bool(factor) or task.n <= 2
            if not task.settled:
                alike[task.settings].append(task)
        classes = {
            members[0]: members for tasks in alike.values() for members in self._classes(tasks)
        }
        for task in self._tasks:
            if members := classes.get(task):
                started = monotonic()
                names = self._run_class(members)
                for member in members:
                    member.devices, member.seconds = names, monotonic() - started
            yield task

    def _classes(self, tasks: list[Task]) -> list[list[Task]]:
        if len(tasks) == 1:
            return [tasks]
        numbers, curves = [task.n for task in tasks], _expected_curves(tasks) / len(tasks)
        products = _products(settings := tasks[0].settings)
        choose = partial(placement.size_classes, self._search.devices, numbers, curves, products)
        classes = self._search.journal.remember(f"classes {astuple(settings)[:-1]}", choose)
        return [[tasks[index] for index in indices] for indices in classes]

    def _run_class(self, members: list[Task]) -> tuple[str, ...]:
        """Returns the names of the devices."""
        search, settings = self._search, members[0].settings
        # A prime gets the curves that were asked for, but is not searched for ever.
        for task in members if settings.until_find else ():
            task.settled = primality.classify(task.n, search.stop_reason).endswith("prime")
        if not (active := [task for task in members if not task.settled]):
            return ("cpu",)
        bits = max(task.n.bit_length() for task in members) if len(members) > 1 else None
        roster = Roster([task.n for task in active], bits)
        devices = placement.devices_for(
            search.devices, roster, _expected_curves(active), _products(settings)
        )
        first = settings.first_sigma or search.draw(RANDOM_SIGMAS, f"ecm {members[0].n}")
        name, row = f"round {astuple(settings)[:-1]} {members[0].n}", 0
        while active:
            height = most = max(task.limit for task in active) - row
            if roster.is_list:
                choose = partial(
                    _round_height, active, roster, first, range(row, row + most), devices
                )
                if search.stop_reason() and not search.journal.recall(f"{name} {row}"):
                    break
                height = min(most, search.journal.remember(f"{name} {row}", choose))
            job = self._job(active, roster, first, range(row, row + height))
            if not self._run(job, active, members, devices):
                break
            row += height
            going = [task for task in active if not task.settled and task.limit > row]
            if len(going) < len(active):
                active, roster = going, Roster([task.n for task in going] or [members[0].n], bits)
        return tuple(device.name for device in devices)

    def _job(self, tasks: list[Task], roster: Roster, first: int, rows: range) -> CurveJob:
        curves, count = _curves(tasks, roster, first, rows)
        writer = None
        if self._file:
            writer = self._file.writer(
                {t.n: t.text if t.saved else savefile.spelling(t.text, t.n) for t in tasks}
            )
        return CurveJob(curves, tasks[0].settings.b1, tasks[0].settings.b2, count, {}, writer)

    def _run(
        self, job: CurveJob, tasks: list[Task], members: list[Task], devices: list[Device]
    ) -> bool:
        """Whether the job came to its end. `tasks` are its roster, and `members` their class."""
        search, curves, items = self._search, job.curves, range(job.count)
        before = sum(task.curves for task in members)
        total = before + sum(task.limit - task.curves for task in tasks)

        def accept(records: Sequence[Record]) -> runner.Verdict:
            for record in records:
                stage, factor = record["stage"], mpz(record["factor"])
                for item in filter(items.__contains__, record["curves"] or [0]):
                    sigma = curves.sigma(item).value if stage else 0
                    self._accept(tasks[curves.member(item)], (sigma, stage, factor))
            is_over = not curves.roster.is_list and tasks[0].finds
            return runner.Verdict.FINISH_UNITS if is_over else runner.Verdict.CONTINUE

        def report(done: float, rate: float) -> None:
            done, endless = before + done, tasks[0].settings.until_find
            numbers = f"{len(tasks):,} numbers, " if curves.roster.is_list else ""
            count = f"{done:.0f}" if endless else f"{done:.0f}/{total}"
            fraction = None if endless else done / total
            seconds = None if endless or not rate else (total - done) / rate
            task = f"{numbers}B1={job.b1} B2={job.b2}, {count} curves"
            search.emit(Progress(task, fraction, rate, "curves", seconds))

        runner.run(job, items, devices, search, accept, report)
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

    def _accept(self, task: Task, find: tuple[int, int, mpz]) -> None:
        task.finds.add(find)
        if (task, factor := find[2]) not in self._announced:
            self._announced.add((task, factor))
            owner = f"{excerpt(task.text, 30)}: " if len(self._tasks) > 1 else ""
            self._search.emit(Found(int(factor), owner + describe(task.as_find(*find))))


def _curves(tasks: list[Task], roster: Roster, first: int, rows: range) -> tuple[Curves, int]:
    """Each task's curves in these rows, and how many they are."""
    settings = tasks[0].settings
    if not tasks[0].saved:
        return Grid(roster, Sigma(settings.param, first + rows.start)), len(tasks) * len(rows)
    lines = [task.saved[rows.start : rows.stop] for task in tasks]
    members = np.repeat(np.arange(len(tasks)), [*map(len, lines)])
    sigmas = np.array([line.sigma.value for each in lines for line in each], object)
    starts = np.array([line.x for each in lines for line in each], object)
    return Lineup(roster, settings.param, members, sigmas, starts, settings.done), len(members)


def _round_height(
    tasks: list[Task], roster: Roster, first: int, rows: range, devices: list[Device]
) -> int:
    """The curves for each number that fill a few of the devices' batches.

    Early rounds are lower, since easy numbers would flood the host with finds.
    """
    settings = tasks[0].settings
    curves, _ = _curves(tasks, roster, first, range(1))
    job = CurveJob(curves, settings.b1, settings.b2, len(tasks) * spans.size(rows))
    workers = [job.worker(device) for device in devices]
    full = sum(worker.curves_in(_ROUND_SECONDS) for worker in workers) // len(tasks)
    wave = sum(worker.wave_curves for worker in workers) // len(tasks)
    return max(1, min(full, max(_FIRST_HEIGHT, wave, _GROWTH * rows.start)))


def _expected_curves(tasks: list[Task]) -> int:
    if tasks[0].settings.until_find:
        return max(_PRESUMED_CURVES, 100 * len(tasks))
    return sum(task.limit for task in tasks)


def _products(settings: Settings) -> float:
    return costs.curve_products(settings.b1, settings.b2, settings.param, settings.done)


def _plain_factor(n: mpz) -> mpz | None:
    """A proper factor of a number that curves cannot split: an even one, or a perfect power."""
    if n > 2 and n % 2 == 0:
        power_of_two = n & -n
        return power_of_two if power_of_two < n else mpz(2)
    root = small_factors.perfect_power(n)[0] if n > 2 else n
    return root if root < n else None
