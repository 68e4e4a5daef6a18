"""What the benchmarks share: their numbers, timed commands, and the table that they print."""

import argparse
import json
import math
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import gmpy2
from gmpy2 import mpz

from warpmath.devices.base import Device
from warpmath.devices.selection import Selection
from warpmath.ecm.curves import Curve, Sigma

Row = dict[str, object]
Part = Callable[[argparse.Namespace], Iterator[Row]]
STEPS_AT_1E6 = 1_442_099
# Brent's curve for the 40-digit factor of F10: stage 1 must reach 314263 and stage 2 4677853.
BRENT_PRIME, BRENT_SIGMA = mpz("4659775785220018543264560743076778192897"), Sigma(0, 14152267)
_LONGEST_PRIME_BITS = 1024


def parser(description: str, parts: Sequence[Part]) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    made.add_argument("parts", nargs="+", choices=[part.__name__ for part in parts])
    made.add_argument("--rows", metavar="FILE", help="also append each row to it, as JSON")
    return made


def report(parts: Sequence[Part], options: argparse.Namespace) -> None:
    for name in options.parts:
        for row in next(part for part in parts if part.__name__ == name)(options):
            cells = (f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in row.items())
            print(f"{name}: {', '.join(cells)}", flush=True)
            if options.rows:
                with open(options.rows, "a") as file:
                    print(json.dumps(row, default=str), file=file)


def device(options: argparse.Namespace) -> Device:
    return Selection(options.device).choose()[0]


def command(*arguments: object, **environment: str) -> tuple[float, dict]:
    """The seconds that a whole `warpmath` process takes, and its report."""
    words = [sys.executable, "-m", "warpmath", *map(str, arguments), "--json", "--quiet"]
    start = time.perf_counter()
    done = subprocess.run(words, stdout=subprocess.PIPE, env=os.environ | environment, check=True)
    return time.perf_counter() - start, json.loads(done.stdout)


def lcm(b1: int) -> mpz:
    return math.prod(gmpy2.primorial(gmpy2.iroot(b1, k)[0]) for k in range(1, b1.bit_length()))


def residue(n: mpz, sigma: Sigma, b1: int) -> mpz:
    curve = Curve.build(n, sigma)
    return curve.multiple(lcm(b1), curve.x0)


def prime(bits: int, rng: random.Random) -> mpz:
    return gmpy2.next_prime(rng.randrange(3 << bits - 2, 1 << bits))


def composite(bits: int) -> mpz:
    """Of this length, and with no prime that a benchmark could find."""
    rng, n = random.Random(bits), mpz(1)
    while bits - n.bit_length() > 2 * _LONGEST_PRIME_BITS:
        n *= prime(_LONGEST_PRIME_BITS // 4, rng)
    n *= prime((bits - n.bit_length()) // 2, rng)
    return n * gmpy2.next_prime(rng.randrange(3 << bits - 2, 7 << bits - 3) // n)


def require(condition: bool, fault: str) -> None:
    if not condition:
        sys.exit(f"wrong answer: {fault}")
