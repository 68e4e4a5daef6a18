"""ECM's speed, with every answer checked. docs/performance.md gives the method and the figures.

python benchmarks/ecm.py stage1 stage2 checks factor compile --device cuda
python benchmarks/ecm.py peer --gmp-ecm /usr/bin/ecm
python benchmarks/ecm.py startup memory
"""

import argparse
import json
import math
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import gmpy2
from gmpy2 import mpz

from warpmath.devices.base import Device
from warpmath.devices.cpu import CpuDevice
from warpmath.devices.selection import Selection
from warpmath.ecm import costs
from warpmath.ecm.batch import Batch, Kernels, Slot
from warpmath.ecm.curves import Curve, Sigma
from warpmath.ecm.job import table_slots
from warpmath.ecm.planner import Effort
from warpmath.ecm.rates import Rates
from warpmath.ecm.stages import Stages
from warpmath.ecm.wheel import Wheel

Row = dict[str, object]
STEPS_AT_1E6 = 1_442_099
# Brent's curve for the 40-digit factor of F10: stage 1 must reach 314263 and stage 2 4677853.
BRENT_PRIME, BRENT_SIGMA = mpz("4659775785220018543264560743076778192897"), Sigma(0, 14152267)


def stage1(options: argparse.Namespace) -> Iterator[Row]:
    """Whole batches: building the curves, the ladder, the gcds and the checks."""
    for bits in options.bits or (250, 500, 1000):
        kernels = Kernels(_device(options), _semiprime(bits))
        b1 = 10**11 // bits**2 // 4
        for param in (3, 2):
            count = Rates.of(kernels).steady_size(costs.stage1_products(b1, param))
            seconds, _, stages = _timed_batch(kernels, Sigma(param, 1000), count, b1, 0)
            rate = count / seconds * _lcm(b1).bit_length() / STEPS_AT_1E6
            yield {
                "bits": bits,
                "param": param,
                "b1": b1,
                "curves": count,
                "curves/s at 1e6": rate,
                "checks %": 100 * stages.checks.seconds / seconds,
            }


def stage2(options: argparse.Namespace) -> Iterator[Row]:
    """Stage 2 at B2 = 100 B1, plan included, over stage 1 with the cheapest ladder (param 3)."""
    for bits in options.bits or (500,):
        kernels = Kernels(_device(options), BRENT_PRIME * _prime(bits - 132, random.Random(bits)))
        count = Rates.of(kernels).steady_size(costs.stage1_products(10**5, 3))
        _, _, stages = _timed_batch(kernels, BRENT_SIGMA, 1, 314_263, 4_677_853)
        _require(stages.divisors.found == {0: BRENT_PRIME}, "stage 2 missed Brent's factor")
        for b1 in (10**5, 10**6):
            first, second, stages = _timed_batch(kernels, Sigma(3, 1000), count, b1, 100 * b1)
            yield {
                "bits": bits,
                "b1": b1,
                "curves": count,
                "stage 1 s": first,
                "stage 2 s": second,
                "ratio": second / first,
                "checks %": 100 * stages.checks.seconds / (first + second),
            }


def checks(options: argparse.Namespace) -> Iterator[Row]:
    """The checks' share of the shortest batches that `factor` plans, where it is largest."""
    for bits in options.bits or (250, 500, 1000):
        kernels = Kernels(_device(options), _semiprime(bits))
        plan = Effort([]).plan(bits // 7, [Rates.of(kernels)])
        *seconds, stages = _timed_batch(kernels, Sigma(2, 3 << 30), plan.curves, plan.b1, plan.b2)
        share = 100 * stages.checks.seconds / sum(seconds)
        yield {"bits": bits, "b1": plan.b1, "curves": plan.curves, "s": sum(seconds), "%": share}


def factor(options: argparse.Namespace) -> Iterator[Row]:
    """`warpmath factor`, whole process, on a random prime of --digits times a large one."""
    rng, times = random.Random(options.seed), []
    _command("factor", str(_semiprime(500)), "--digits", "20", "--device", options.device)
    for index in range(options.numbers):
        p = gmpy2.next_prime(rng.randrange(10 ** (options.digits - 1), 10**options.digits))
        q = gmpy2.next_prime(rng.randrange(2**499 // p + 1, 2**500 // p))
        seed = str(options.seed + index)
        seconds, report = _command("factor", str(p * q), "--device", options.device, "--seed", seed)
        (result,) = report["results"]
        _require([f["value"] for f in result["factors"]] == [str(p), str(q)], "wrong factors")
        times.append(seconds)
        yield {"prime": str(p), "s": seconds, "last b1": result["covered"]["work"][-1]["b1"]}
    yield {"digits": options.digits, "mean s": statistics.mean(times)}


def compile(options: argparse.Namespace) -> Iterator[Row]:
    """Compiling from an empty cache and building 50,000 curves; then another modulus."""
    device, before = _device(options), dict(os.environ)
    device.allocate(1).free()  # Starts the card.
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WARPMATH_CACHE"] = cache
        for bits in options.bits or (250, 500, 1000):
            for size, n in (("new", _semiprime(bits)), ("cached", _semiprime(bits - 1))):
                fresh = type(device)(0) if device.isa == "cuda" else CpuDevice()
                files, start = len(os.listdir(cache)), time.perf_counter()
                with Batch(Kernels(fresh, n), Sigma(2, 1000), 50_000) as batch:
                    seconds = time.perf_counter() - start
                    (a24,) = batch.lane(49_999, Slot.A24)
                expected = Curve.build(n, Sigma(2, 50_999)).a24 * batch.layout.radix % n
                _require(a24 == expected, "a wrong curve")
                compiled = len(os.listdir(cache)) - files
                yield {"bits": bits, "size": size, "s": seconds, "files compiled": compiled}
    os.environ.clear()
    os.environ.update(before)


def peer(options: argparse.Namespace) -> Iterator[Row]:
    """Stage 1 on one CPU thread beside `ecm -param 1`, in turns; the medians of five."""
    b1, sigma = 100_000, Sigma(1, 1000)
    for isa in options.isa or CpuDevice().compiler.isas:
        for bits in options.bits or (400, 1000):
            n = _semiprime(bits)
            kernels, ours, theirs = Kernels(CpuDevice(1, isa), n), [], []
            for _ in range(5):
                seconds, x = _gmp_ecm(options.gmp_ecm, n, sigma, b1)
                theirs.append(1 / seconds)
                count = kernels.wave_curves
                ours.append(count / _timed_batch(kernels, sigma, count, b1, 0, x)[0])
            rate, their_rate = statistics.median(ours), statistics.median(theirs)
            yield {
                "isa": isa,
                "bits": bits,
                "curves/s at 1e5": rate,
                "ecm's": their_rate,
                "ratio": rate / their_rate,
            }


def startup(options: argparse.Namespace) -> Iterator[Row]:
    """`warpmath factor 91`, whole process, with no compiler to be had; the median of nine."""
    runs = [_command("factor", "91", CXX="/no/compiler") for _ in range(9)]
    for _, report in runs:
        _require([f["value"] for f in report["results"][0]["factors"]] == ["7", "13"], "not 91")
    yield {"s": statistics.median(seconds for seconds, _ in runs)}


def memory(options: argparse.Namespace) -> Iterator[Row]:
    """Peak host memory in stage 1 of B1 = 1e8, and in stage 2 of B2 = 1e13. Both are cut short."""
    for b1, b2 in (("1e8", "1e10"), ("1e4", "1e13")):
        arguments = [str(_semiprime(500)), "--b1", b1, "--b2", b2, "--device", options.device]
        limit = ["--time-limit", str(options.memory_seconds), "--quiet"]
        command = [sys.executable, "-m", "warpmath", "ecm", *arguments, *limit]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        _require(os.waitstatus_to_exitcode(status) == 3, "it did not run to the time limit")
        yield {"b1": b1, "b2": b2, "peak MB": usage.ru_maxrss / 1000}


def _timed_batch(
    kernels: Kernels, sigma: Sigma, count: int, b1: int, b2: int, x: mpz | None = None
) -> tuple[float, float, Stages]:
    """Each stage's seconds. The first curve's residue must be `x`, or else the host's."""
    start = time.perf_counter()
    with Batch(kernels, sigma, count) as batch:
        stages = Stages(batch, b1, b2, Wheel.choose(b1, b2, table_slots(batch)))
        list(stages.stage1())
        middle = time.perf_counter()
        list(stages.stage2())
        end = time.perf_counter()
        (residue,) = batch.lane(0, Slot.RESIDUE)
    if x is None:
        curve = Curve.build(kernels.n, sigma)
        x = curve.multiple(_lcm(b1), curve.x0)
    _require(residue == x, "a wrong stage-1 residue")
    return middle - start, end - middle, stages


def _gmp_ecm(program: str, n: mpz, sigma: Sigma, b1: int) -> tuple[float, mpz]:
    """Its own time for stage 1, which leaves out start-up and the multiplier; and its residue."""
    with tempfile.TemporaryDirectory() as folder:
        save = Path(folder, "save")
        command = [program, "-sigma", str(sigma), "-save", str(save), str(b1), "0"]
        done = subprocess.run(command, input=f"{n}\n" * 4, capture_output=True, text=True)
        times = [int(ms) / 1000 for ms in re.findall(r"Step 1 took (\d+)ms", done.stdout)]
        residue = save.read_text().split("X=0x")[1].partition(";")[0]
    return statistics.mean(times[1:]), mpz(residue, 16)


def _command(*arguments: str, **environment: str) -> tuple[float, dict]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "warpmath", *arguments, "--json", "--quiet"]
    done = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | environment, check=True)
    return time.perf_counter() - start, json.loads(done.stdout)


def _device(options: argparse.Namespace) -> Device:
    return Selection(options.device).choose()[0]


def _lcm(b1: int) -> mpz:
    return math.prod(gmpy2.primorial(gmpy2.iroot(b1, k)[0]) for k in range(1, b1.bit_length()))


def _prime(bits: int, rng: random.Random) -> mpz:
    return gmpy2.next_prime(rng.randrange(3 << bits - 2, 1 << bits))


def _semiprime(bits: int) -> mpz:
    rng = random.Random(bits)
    return _prime(bits // 2, rng) * _prime(bits - bits // 2, rng)


def _require(condition: bool, fault: str) -> None:
    if not condition:
        sys.exit(f"wrong answer: {fault}")


def main() -> None:
    every = (stage1, stage2, checks, factor, compile, peer, startup, memory)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--bits", type=int, nargs="+", help="the sizes of modulus")
    parser.add_argument("--isa", nargs="+", help="for `peer`; by default all that this CPU runs")
    parser.add_argument("--gmp-ecm", default="ecm", metavar="PATH", help="for `peer`")
    parser.add_argument("--digits", type=int, default=35, help="for `factor`")
    parser.add_argument("--numbers", type=int, default=10, help="for `factor`")
    parser.add_argument("--seed", type=int, default=1, help="for `factor`")
    parser.add_argument("--memory-seconds", type=int, default=60, help="for each `memory` run")
    options = parser.parse_args()
    print(_device(options).name)
    for name in options.parts:
        for row in parts[name](options):
            cells = (f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in row.items())
            print(f"{name}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
