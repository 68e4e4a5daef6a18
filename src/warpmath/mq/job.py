"""The search as a job for the runner. A unit is a fraction of a second's points."""

import random
import threading
import time
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import compress

from warpmath.devices.base import CUDA, Device
from warpmath.jobs import spans
from warpmath.jobs.pacing import LAUNCH_SECONDS
from warpmath.jobs.units import Record, Snapshot, Step, UnitTooLarge
from warpmath.mq import costs
from warpmath.mq.launches import Launcher
from warpmath.mq.lifting import Lifting
from warpmath.mq.planner import Plan
from warpmath.mq.space import Space

MOST_POINTS = 1 << 16  # That a unit may report.
MOST_GPU_CUBES, MOST_CPU_CUBES = 1 << 25, 1 << 22
_LEAST_CUBES = 64  # A run of the probe, or a point's own cube among those of its run, must fit.
_MOST_UNIT, _MOST_GROWTH = 1 << 62, 16
_FILL = 0.5  # Of a list, that a launch aims for.


class Tally:
    """Seconds by phase, and counts, from any thread."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            with self._lock:
                self.seconds[phase] = self.seconds.get(phase, 0.0) + time.perf_counter() - started

    def count(self, **counts: int) -> None:
        with self._lock:
            self.counts.update(counts)


@dataclass(frozen=True, eq=False)
class SearchJob:
    space: Space
    plan: Plan
    lifting: Lifting
    tally: Tally
    _launchers: list[Launcher] = field(default_factory=list)

    @property
    def key(self) -> Record:
        """It leaves the plan out, so any method can go on where another stopped."""
        return {"variables": self.space.reduced.searched, "order": self.space.order}

    def worker(self, device: Device) -> "SearchWorker":
        with self.tally.timing("compile"):
            worker = SearchWorker(self, device)
        self._launchers.append(worker.launcher)
        return worker

    def verify(self, find: Record) -> bool:
        """A find is {"points": [hexadecimal, ...]}."""
        try:
            points = read_points(find)
        except (KeyError, TypeError, ValueError):
            return False
        with self.tally.timing("check"):
            is_within = all(0 <= point < self.space.size for point in points)
            return is_within and bool(self.lifting.satisfy(points).all())

    def close(self) -> None:
        for launcher in self._launchers:
            launcher.close()


def read_points(find: Record) -> list[int]:
    return [int(text, 16) for text in find["points"]]


class SearchWorker:
    """Sizes its units by time, and so that neither list overflows. Sizes are powers of two."""

    def __init__(self, job: SearchJob, device: Device) -> None:
        self._job, plan = job, job.plan
        machine, m = (
            costs.Machine.of([(device.isa, device.wave_items)]),
            len(job.space.reduced.polynomials),
        )
        most = min(
            MOST_GPU_CUBES if device.isa == CUDA else MOST_CPU_CUBES, device.memory_bytes() // 16
        )
        in_time = int(2 * LAUNCH_SECONDS / machine.cube_seconds(plan.keep))
        self._cubes = max(_LEAST_CUBES, min(most, in_time, job.space.size))
        self.launcher = Launcher(device, job.space, plan, self._cubes, MOST_POINTS)
        self._random = random.Random(job.space.seed)
        each = (
            machine.crossbred_seconds(plan.keep, plan.solvable)
            if plan.degree
            else machine.sifting_seconds(m)
        )
        self._size = _power_of_two(
            min(LAUNCH_SECONDS / 4 / each, _FILL * MOST_POINTS * 2.0 ** min(m, 62))
        )
        self._launch_size = self._size

    def unit_size(self) -> int:
        return self._size

    def run(self, span: range, resume: Snapshot | None) -> Generator[Step, None, None]:
        job, launcher, low = self._job, self.launcher, self._job.plan.block_variables
        candidates: list[int] = []
        start, cubes, seconds = span.start, 0, 0.0
        while start < span.stop:
            top, first = divmod(job.space.point(start), 1 << low)
            size = min(span.stop - start, self._launch_size, (1 << low) - first)
            started = time.perf_counter()
            with job.tally.timing("prepare"):
                launcher.enter(top)
            with job.tally.timing("search"):
                launcher.probe(self._random.randrange(first, first + size))
                listing = launcher.search(range(first, first + size))
            seconds += time.perf_counter() - started
            start, cubes, count = (
                start + size,
                cubes + listing.cube_count,
                len(candidates) + listing.point_count,
            )
            self._launch_size = _next_size(
                self._launch_size, size, _FILL * self._cubes / max(1, listing.cube_count)
            )
            if listing.cube_count > self._cubes or count > MOST_POINTS:
                by_points = (start - span.start) * _FILL * MOST_POINTS / max(1, count)
                self._size = _power_of_two(min(spans.size(span) / 2, self._launch_size, by_points))
                raise UnitTooLarge
            candidates += [top << low | point for point in listing.points]
            if start < span.stop:
                yield Step((start - span.start) / spans.size(span))
        room = min(2 * LAUNCH_SECONDS / seconds, _FILL * MOST_POINTS / max(1, len(candidates)))
        self._size = _next_size(self._size, spans.size(span), room)
        job.tally.count(cubes=cubes, candidates=len(candidates))
        with job.tally.timing("check"):
            points = [*compress(candidates, job.lifting.satisfy(candidates))] if candidates else []
        yield Step(1.0, ({"points": [f"{point:x}" for point in points]},) if points else ())


def _next_size(planned: int, used: int, room: float) -> int:
    """After `used` points were 1 / `room` of what is wanted. A short last piece says little."""
    if used < planned and room >= 1:
        return planned
    return _power_of_two(used * min(room, _MOST_GROWTH))


def _power_of_two(value: float) -> int:
    return min(_MOST_UNIT, 1 << max(1, int(value)).bit_length() - 1)
