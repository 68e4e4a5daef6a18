"""Square products from host to host, and the size at which a card overtakes the CPU."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from warpmath.arith.expression import Integer, integer
from warpmath.devices.base import CUDA, Device
from warpmath.errors import DeviceError
from warpmath.gemm.context import Context
from warpmath.gemm.matrix import Doubles
from warpmath.jobs.measurement import Measurement

_CPU_SIZES = (64, 256, 1024, 2048)
_CARD_SIZES = (128, 256, 384, 512, 768, 1024, 1536, 2048, 4096, 8192)
_MOST_SIZE, _MOST_COMPARED = 100_000, 4096
_LEAST_SECONDS, _LEAST_RUNS = 0.05, 2
_SETTLING_SECONDS = 0.15  # The CPU's BLAS threads spin for a while after their work.


def measure(device: Device, sizes: Sequence[Integer] | None) -> Iterator[Measurement]:
    """A size is the side. The last row is the least size from which the card always won."""
    is_card = device.isa == CUDA
    usual = _CARD_SIZES if is_card else _CPU_SIZES
    sides = sorted({int(integer(size, "a size", 1, _MOST_SIZE)) for size in sizes or usual})
    threads = None if is_card else device.wave_items
    first_win: Measurement | None = None
    with Context(
        device=device.label, cpu_threads=threads, min_flops=0 if is_card else None
    ) as context:
        for n in sides:
            is_compared = is_card and (n <= _MOST_COMPARED or not first_win)
            work, seconds, cpu_seconds = _time(context, device, n, is_compared)
            if is_card:
                work["CPU's us"] = round(1e6 * cpu_seconds) if is_compared else "-"
            row = Measurement("gemm", device.name, work, 2 * n**3 / seconds / 1e9, "GFLOP/s")
            if is_compared:
                first_win = (first_win or row) if seconds < cpu_seconds else None
            yield row
    if first_win:
        side = int(first_win.work["n"])
        yield replace(first_win, work={"crossover": side, "min_flops": 2 * side**3})
    else:
        yield replace(row, work={"crossover": "not reached" if is_card else "no GPU", "n": n})


def _time(
    context: Context, device: Device, n: int, is_compared: bool
) -> tuple[dict[str, int | str], float, float]:
    """The table's columns, the device's seconds, and NumPy's."""
    rng = np.random.default_rng(n)
    a, b, c = rng.random((n, n)), rng.random((n, n)), np.full((n, n), np.nan)
    before = context.report()[0]
    context.matmul(a, b, c)
    after = context.report()[0]
    seconds, cpu_seconds = _best(partial(context.matmul, a, b, c)), math.nan
    if not _is_product(a, b, c):
        raise DeviceError(f"{device.name} gave a wrong product")
    if is_compared:
        cpu_seconds = _best(partial(np.matmul, a, b, out=c))
        time.sleep(_SETTLING_SECONDS)
    work: dict[str, int | str] = {
        "n": n,
        "tiles": after.tiles - before.tiles,
        "MB in": round((after.uploaded_bytes - before.uploaded_bytes) / 1e6),
        "MB out": round((after.downloaded_bytes - before.downloaded_bytes) / 1e6),
        "us": round(1e6 * seconds),
    }
    return work, seconds, cpu_seconds


def _best(run: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < _LEAST_RUNS or sum(times) < _LEAST_SECONDS:
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return min(times)


def _is_product(a: Doubles, b: Doubles, c: Doubles) -> bool:
    """c x = a (b x), for a random x. einsum leaves the BLAS threads asleep."""
    times, x = partial(np.einsum, "ij,j"), 1 + np.random.default_rng().random(len(a))
    return bool(np.allclose(times(c, x), times(a, times(b, x)), rtol=1e-11, atol=0))
