"""The time and memory of whole commands, with their answers checked.

python benchmarks/commands.py factor short many memory --device cuda
python benchmarks/commands.py startup
"""

import argparse
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import gmpy2
from gmpy2 import mpz

import warpmath as wm
from warpmath.ecm.curves import Sigma

import support
from support import STEPS_AT_1E6, Row, command, composite, require


def factor(options: argparse.Namespace) -> Iterator[Row]:
    """`warpmath factor` on a random prime of --digits times a large one, 500 bits in all."""
    rng, times = random.Random(options.seed), []
    command("factor", composite(500), "--digits", 25, "--device", options.device)
    for index in range(options.numbers):
        p = gmpy2.next_prime(rng.randrange(10 ** (options.digits - 1), 10**options.digits))
        q = gmpy2.next_prime(rng.randrange(2**499 // p + 1, 2**500 // p))
        seed = options.seed + index
        seconds, report = command("factor", p * q, "--device", options.device, "--seed", seed)
        (result,) = report["results"]
        require([f["value"] for f in result["factors"]] == [str(p), str(q)], "wrong factors")
        times.append(seconds)
        yield {"prime": str(p), "s": seconds}
    yield {"digits": options.digits, "mean s": statistics.mean(times)}


def short(options: argparse.Namespace) -> Iterator[Row]:
    """`wm.ecm.run` for stage 1 of 1,024 curves at 500 bits, with the card already started."""
    n, b1 = composite(500), 200_000
    with ProcessPoolExecutor(2, get_context("spawn")) as host:
        expected = {p: host.submit(support.residue, n, Sigma(p, 1000), b1) for p in (3, 2)}
        run = partial(wm.ecm.run, n, b1, 0, curves=1024, device=options.device)
        run()
        for param, x in expected.items():
            with tempfile.TemporaryDirectory() as folder:
                result = run(sigma=(param, 1000), save=(save := Path(folder, "save")))
                require(f"X={x.result():#x};" in save.read_text(), "a wrong residue")
            rate = 1024 / result.seconds * support.lcm(b1).bit_length() / STEPS_AT_1E6
            yield {"param": param, "s": result.seconds, "curves/s at 1e6": rate}


def many(options: argparse.Namespace) -> Iterator[Row]:
    """20 curves at B1 = 8192 on each of many 256-bit numbers, beside as many curves on one."""
    rng, count, b1 = random.Random(options.seed), options.list_length, 8192
    primes = [support.prime(128, rng) for _ in range(int((2 * count) ** 0.5) + 2)]
    numbers = [p * q for p, q in itertools.islice(itertools.combinations(primes, 2), count)]
    planted = {index: support.prime(24, rng) for index in range(0, count, 1000)}
    for index, p in planted.items():
        numbers[index] = p * support.prime(232, rng)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "numbers")).write_text("".join(f"{n}\n" for n in numbers))
        sources = {
            "list": ("--file", path, "--curves", 20),
            "one": (numbers[1], "--curves", 20 * count),
        }
        common = ("--b1", b1, "--device", options.device)
        command("ecm", "--file", path, "--curves", 2, *common)
        command("ecm", numbers[1], "--curves", count, *common)
        for name, b2 in (("stage 1", ("--b2", 0)), ("both stages", ())):
            times = {}
            for kind, source in sources.items():
                times[kind], report = command("ecm", *source, *common, *b2)
                results = report["results"]
                if kind == "list":
                    require([mpz(result["n"]) for result in results] == numbers, "out of order")
                    found = {
                        i: mpz(r["finds"][0]["factor"]) for i, r in enumerate(results) if r["finds"]
                    }
                    require(found == planted, "other factors than were planted")
                    curves = sum(result["curves"] for result in results)
            scale = support.lcm(b1).bit_length() / STEPS_AT_1E6
            yield {"work": name, "list s": times["list"], "one modulus s": times["one"]} | {
                "list curves/s at 1e6": curves / times["list"] * scale,
                "ratio": curves / times["list"] / (20 * count / times["one"]),
            }


def startup(options: argparse.Namespace) -> Iterator[Row]:
    """`warpmath factor 91`, with no compiler to be had; the median of nine."""
    runs = [command("factor", 91, CXX="/no/compiler") for _ in range(9)]
    for _, report in runs:
        require([f["value"] for f in report["results"][0]["factors"]] == ["7", "13"], "not 91")
    yield {"s": statistics.median(seconds for seconds, _ in runs)}


def memory(options: argparse.Namespace) -> Iterator[Row]:
    """Peak host memory in stage 1 of B1 = 1e8, and in stage 2 of B2 = 1e13. Both are cut short."""
    for b1, b2 in (("1e8", "1e10"), ("1e4", "1e13")):
        arguments = [str(composite(500)), "--b1", b1, "--b2", b2, "--device", options.device]
        limit = ["--time-limit", str(options.memory_seconds), "--quiet"]
        words = [sys.executable, "-m", "warpmath", "ecm", *arguments, *limit]
        _, status, usage = os.wait4(subprocess.Popen(words, stdout=subprocess.DEVNULL).pid, 0)
        require(os.waitstatus_to_exitcode(status) == 3, "it did not run to the time limit")
        yield {"b1": b1, "b2": b2, "peak MB": usage.ru_maxrss / 1000}


def main() -> None:
    parts = (factor, short, many, startup, memory)
    parser = support.parser(__doc__, parts)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--digits", type=int, default=35, help="for `factor`")
    parser.add_argument("--numbers", type=int, default=10, help="for `factor`")
    parser.add_argument("--list-length", type=int, default=100_000, help="for `many`")
    parser.add_argument("--memory-seconds", type=int, default=60, help="for each `memory` run")
    support.report(parts, parser.parse_args())


if __name__ == "__main__":
    main()
