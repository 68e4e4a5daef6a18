"""Share work among a context's workers, each on a thread of its own."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from functools import partial
from typing import Any

import numpy as np

from warpmath.devices.pool import Pool
from warpmath.gemm.matrix import Product
from warpmath.gemm.pipeline import Stopped
from warpmath.gemm.tiles import TileQueue
from warpmath.gemm.worker import Worker

Task = Callable[[threading.Event], object]
"""It ends soon after the event is set."""
Watch = Callable[[int], None]
"""Is told the flops done so far, now and then. It may raise to stop the work."""

_WATCH_SECONDS = 0.1
# A card with this much of the fastest one's rate and of the roomiest one's memory is their equal.
_PEER_RATE, _PEER_MEMORY = 0.85, 0.25
# Where slower workers have this much of the rate, tiles are small enough to even out the end.
_WORTHY_SHARE, _TILES_A_WORKER = 0.03, 8


def multiply(product: Product, workers: Sequence[Worker], watch: Watch | None = None) -> None:
    if product.c.runs_down:  # Tiles are row-major, and should be copied out along their rows.
        product = product.T
    item = product.c.dtype.itemsize
    leaders, shares = rank(workers, product.c.dtype)
    tiles = _TILES_A_WORKER * len(workers) if sum(shares.values()) > _WORTHY_SHARE else len(leaders)
    plan = leaders[0].plan(product, least_budget(leaders), len(leaders), tiles)
    queue = TileQueue(product, plan)

    def follow(worker: Worker, strips: Iterator[Product], stop: threading.Event) -> None:
        for strip in strips:
            own = worker.plan(strip, worker.budget())
            parts = iter(TileQueue(strip, own).take, None)
            worker.run(parts, *worker.adopt(own, strip), item, stop)

    tasks: list[Task] = []
    for worker, share in shares.items():
        tasks.append(partial(follow, worker, _dealt(partial(queue.take_share, share))))
    for worker in leaders:  # Their memory is found before anything is written.
        tasks.append(partial(worker.run, _dealt(queue.take), *worker.adopt(plan, product), item))
    together(tasks, workers, watch)


def rank(
    workers: Sequence[Worker], dtype: np.dtype[Any]
) -> tuple[list[Worker], dict[Worker, float]]:
    """Those that take whole tiles, and each slower one's share of the whole rate."""
    if len(workers) == 1:
        return [*workers], {}
    # One at a time, since they may share a card or the cores.
    rates = {worker: measure(worker, dtype) for worker in workers}
    best, whole = max(rates.values()), sum(rates.values())
    fast = [w for w in workers if rates[w] >= best * (1 if w.label == "cpu" else _PEER_RATE)]
    budgets = {worker: worker.budget() for worker in fast}
    leaders = [w for w in fast if budgets[w] >= _PEER_MEMORY * max(budgets.values())]
    return leaders, {w: rate / whole for w, rate in rates.items() if w not in leaders}


def measure(worker: Worker, dtype: np.dtype[Any]) -> float:
    """Its rate. The trial has a thread of its own, so that no KeyboardInterrupt lands within it."""
    if not worker.is_measured(dtype):
        together([lambda stop: worker.rate(dtype)], [worker])
    return worker.rate(dtype)


def least_budget(workers: Sequence[Worker]) -> int:
    return min(worker.budget() for worker in workers)


def together(tasks: Sequence[Task], workers: Sequence[Worker], watch: Watch | None = None) -> None:
    """Run them all. The first failure, or Ctrl-C, stops the rest and is raised once they end.

    The calling thread only waits, so a KeyboardInterrupt never lands within a pipeline.
    """
    stop, before = threading.Event(), sum(worker.tally.flops for worker in workers)

    def guarded(task: Task) -> None:
        try:
            with suppress(Stopped):
                task(stop)
        except BaseException:
            stop.set()
            raise

    running: list[Future[None]] = []
    with closing(Pool(len(tasks), "gemm")) as threads:
        try:
            for task in tasks:
                running.append(threads.submit(guarded, task))
            while wait(running, _WATCH_SECONDS).not_done:
                if watch:
                    watch(sum(worker.tally.flops for worker in workers) - before)
        finally:
            stop.set()
            _outwait(running)
    for each in running:
        each.result()


def _outwait(running: list[Future[None]]) -> None:
    """Through any more Ctrl-Cs: the caller's arrays and the buffers are still in use."""
    while not all(each.done() for each in running):
        with suppress(KeyboardInterrupt):
            wait(running)


def _dealt(take: Callable[[], Product | None]) -> Iterator[Product]:
    """The first is taken now, so that no worker misses a short queue by starting late."""
    first = take()
    return itertools.chain([first], iter(take, None)) if first else iter(())
