"""Run a job on this machine's devices, or on a cluster's.

Each device claims units of the size that it asks for, so faster devices take more.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import closing
from functools import partial

from warpmath.devices.base import Device
from warpmath.jobs import errands, serving
from warpmath.jobs.books import Books, Callbacks
from warpmath.jobs.books import Verdict as Verdict
from warpmath.jobs.books import verified_history as verified_history
from warpmath.jobs.search import Search
from warpmath.jobs.units import Job, Record


def run(
    job: Job,
    items: range,
    devices: list[Device],
    search: Search,
    on_finds: Callable[[Sequence[Record]], Verdict],
    on_progress: Callable[[float, float], None],
    on_output: Callable[..., None] | None = None,
) -> None:
    """Cover what the journal lacks of `items`, until a verdict or the search says to stop.

    `on_finds` also hears of the finds of earlier runs. `on_progress` gets the items done, with
    parts of unfinished ones, and the items a second. The outcome is in the journal. The devices of
    workers that join a cluster are added to `devices`, and cards that are dropped leave it.

    Raises InterruptedError if a signal comes while the journal's finds are being verified.
    """
    callbacks = Callbacks(on_finds, on_progress, on_output)
    with closing(Books(job, items, search, callbacks)) as books:
        if search.cluster:
            from warpmath.jobs.cluster.dispatch import Dispatch

            Dispatch(job, devices, books, search.cluster, search.is_cancelled).run()
        else:
            _run_here(job, devices, books, search)
            while search.devices.mend(devices) and not search.stop_reason():
                _run_here(job, devices, books, search)


def _run_here(job: Job, devices: list[Device], books: Books, search: Search) -> None:
    books.is_halted = False
    threads = [
        errands.start(serving.serve, job, device, books, partial(search.devices.drop, device))
        for device in devices
    ]
    is_hurried = True
    try:
        while not search.is_cancelled():
            ended, running = wait(threads, errands.WAKE_SECONDS, FIRST_EXCEPTION)
            if not running or any(thread.exception() for thread in ended):
                is_hurried = False
                break
            books.pulse()
    finally:  # After a KeyboardInterrupt too, units save their state.
        books.is_halted = True
        deadline = time.monotonic() + errands.GRACE_SECONDS
        while wait(threads, errands.WAKE_SECONDS).not_done:
            if (is_hurried or search.is_cancelled()) and time.monotonic() >= deadline:
                break
    for thread in threads:
        if thread.done():
            thread.result()
