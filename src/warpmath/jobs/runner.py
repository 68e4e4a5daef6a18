"""Hand a job's units to devices, verify what comes back, and record it.

Each device has a thread that claims a unit of the size it asks for, so faster devices take more.
All bookkeeping and all callbacks happen under one lock.
"""

import logging
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from enum import IntEnum

from warpmath.devices.base import Device
from warpmath.errors import CheckError, DeviceError, DeviceMemoryError, InputError
from warpmath.jobs import spans
from warpmath.jobs.journal import History
from warpmath.jobs.search import Search
from warpmath.jobs.units import Job, Record, Snapshot, UnitTooLarge, Worker

SNAPSHOT_SECONDS = 30.0  # What a kill can lose, give or take a launch.
_LEAST_RATE_SECONDS = 0.1  # Before this, set-up outweighs work and the rate is given as 0.
_WAKE_SECONDS = 0.1  # Python handles signals only when the main thread wakes.

_log = logging.getLogger(__name__)


class Verdict(IntEnum):
    """What a search wants after a find."""

    CONTINUE = 0
    FINISH_UNITS = 1
    STOP = 2


def run(
    job: Job,
    items: range,
    devices: Sequence[Device],
    search: Search,
    on_finds: Callable[[Sequence[Record]], Verdict],
    on_progress: Callable[[float, float], None],
) -> None:
    """Cover what the journal lacks of `items`, until a verdict or the search says to stop.

    `on_finds` also hears of the finds of earlier runs. `on_progress` gets the items done, with
    parts of unfinished ones, and the items a second. The outcome is in the journal.
    """
    runner = _Runner(job, items, search, on_finds, on_progress)
    with ThreadPoolExecutor(len(devices), "warpmath-device") as pool:
        try:
            serving = [pool.submit(runner.serve, device) for device in devices]
            while wait(serving, _WAKE_SECONDS).not_done:
                pass
        finally:
            runner.interrupted = True  # After a KeyboardInterrupt, units still save their state.
    for thread in serving:
        thread.result()


def verified_history(job: Job, search: Search) -> History:
    history = search.journal.history(job.key)
    if not all(map(job.verify, history.finds)):
        raise InputError(f"the journal {search.journal.path} is damaged: a find in it is wrong")
    return history


@dataclass(frozen=True)
class _Unit:
    span: range
    resume: Snapshot | None = None

    def split(self, size: int) -> "tuple[_Unit, _Unit]":
        first, rest = self.span[:size], self.span[size:]
        if self.resume is None:
            return _Unit(first), _Unit(rest)
        return _Unit(first, self.resume.part(first)), _Unit(rest, self.resume.part(rest))


class _Runner:
    def __init__(
        self,
        job: Job,
        items: range,
        search: Search,
        on_finds: Callable[[Sequence[Record]], Verdict],
        on_progress: Callable[[float, float], None],
    ) -> None:
        self.interrupted = False
        self._job, self._search = job, search
        self._on_finds, self._on_progress = on_finds, on_progress
        self._lock = threading.Lock()
        history = verified_history(job, search)
        self._verdict = on_finds(history.finds) if history.finds else Verdict.CONTINUE
        self._begun = [
            _Unit(span, snapshot.part(span))
            for snapshot in search.journal.snapshots(job.key)
            for span in spans.clip([snapshot.span], items)
        ]
        resumable = [unit.span for unit in self._begun]
        for span in spans.clip(history.unfinished, items):
            self._begun += map(_Unit, spans.gaps(span, resumable))
        self._fresh = [*map(_Unit, spans.gaps(items, [*history.covered, *history.unfinished]))]
        self._finished = spans.size(*spans.clip(history.covered, items))
        self._fractions: dict[range, float] = {}
        self._gained = 0.0  # Items' worth of work since `_started`.
        self._started = time.monotonic()

    def serve(self, device: Device) -> None:
        try:
            if self._must_stop() or not self._queue():
                return
            worker, most = self._job.worker(device), sys.maxsize
            while self._queue() and (unit := self._claim(min(worker.unit_size(), most))):
                try:
                    self._run_checked(device, worker, unit)
                except UnitTooLarge:
                    self._put_back(unit, self._fresh)
                except DeviceMemoryError as error:
                    if not (most := spans.size(unit.span) // 2):
                        raise
                    _log.warning("%s; going on with smaller batches", error)
                    self._put_back(unit, self._begun)
        except BaseException:
            self.interrupted = True
            raise

    def _put_back(self, unit: _Unit, queue: list[_Unit]) -> None:
        with self._lock:
            self._fractions.pop(unit.span, None)
            queue.insert(0, unit)

    def _queue(self) -> list[_Unit]:
        return self._begun or (self._fresh if self._verdict == Verdict.CONTINUE else [])

    def _claim(self, size: int) -> _Unit | None:
        with self._lock:
            queue = self._queue()
            if self._must_stop() or not queue:
                return None
            unit, rest = queue[0].split(size)
            queue[:1] = [rest] if rest.span else []
            return unit

    def _must_stop(self) -> bool:
        return self.interrupted or self._verdict == Verdict.STOP or bool(self._search.stop_reason())

    def _run_checked(self, device: Device, worker: Worker, unit: _Unit) -> None:
        try:
            self._run(worker, unit)
        except CheckError as first:
            _log.warning("%s failed a check (%s); redoing that work", device.name, first)
            try:
                self._run(worker, _Unit(unit.span))
            except CheckError as second:
                raise DeviceError(f"{device.name} gave wrong results twice: {second}") from second

    def _run(self, worker: Worker, unit: _Unit) -> None:
        journal, key = self._search.journal, self._job.key
        saved = time.monotonic()
        with closing(worker.run(unit.span, unit.resume)) as steps:
            for step in steps:
                if not all(map(self._job.verify, step.finds)):
                    raise CheckError("it reported a find that is wrong")
                with self._lock:
                    if step.finds:
                        journal.add_finds(key, unit.span, list(step.finds))
                        self._verdict = max(self._verdict, self._on_finds(step.finds))
                    self._advance(unit.span, step.fraction)
                stopping = self._must_stop()
                due = stopping or time.monotonic() - saved >= SNAPSHOT_SECONDS
                if due and step.snapshot and journal.path and self._verdict != Verdict.STOP:
                    snapshot, saved = step.snapshot(), time.monotonic()
                    with self._lock:
                        journal.add_snapshot(key, snapshot)
                if stopping:
                    return
        with self._lock:
            journal.add_covered(key, unit.span)
            self._advance(unit.span, 1.0)
            del self._fractions[unit.span]
            self._finished += spans.size(unit.span)

    def _advance(self, span: range, fraction: float) -> None:
        self._gained += (fraction - self._fractions.get(span, fraction)) * spans.size(span)
        self._fractions[span] = fraction
        if not self._gained:  # Setting up does not count in the rate.
            self._started = time.monotonic()
        partial = sum(spans.size(span) * part for span, part in self._fractions.items())
        elapsed = time.monotonic() - self._started
        rate = max(self._gained, 0.0) / elapsed if elapsed >= _LEAST_RATE_SECONDS else 0.0
        self._on_progress(self._finished + partial, rate)
