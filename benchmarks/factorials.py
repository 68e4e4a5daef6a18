"""Whole processes of `warpmath factorial`, with kernels cached and their answers checked.

python benchmarks/factorials.py model wide family setup --device cuda
python benchmarks/factorials.py trees family setup --device cpu --threads 1 --mfsieve ./mfsieve
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import gmpy2
from gmpy2 import mpz

from warpmath.arith import sieve

import support
from support import Row, command, require

N, MODEL, KNOWN_FACTOR = 39_916_800, "1 + 11! + (11!)!", 1_590_429_889
# N! modulo a prime near 2^40 and one near 2^63, by FLINT.
RESIDUES = {1099511627791: 690838614608, 9223372036854775837: 363866698168892000}
FAMILY_NS, FAMILY_START = range(10**6, 2 * 10**6 + 1), 10**12


def model(options: argparse.Namespace) -> Iterator[Row]:
    """Every factor of the model question below 2^32. For a GPU."""
    _warm(options, 2**31)
    row, factors = _timed(options, MODEL, range(2, 2**32), KNOWN_FACTOR)
    yield row | {"factors": " ".join(factors)}


def wide(options: argparse.Namespace) -> Iterator[Row]:
    """Primes from 2^40 and from 2^63, with a planted factor."""
    for p, residue in RESIDUES.items():
        _warm(options, p)
        width = int((40e6 if _has_card(options) else 1e6) * math.log(p))
        row, _ = _timed(options, f"{N}!-{residue}", range(p, p + width), p)
        yield {"prime bits": p.bit_length()} | row


def trees(options: argparse.Namespace) -> Iterator[Row]:
    """Primes near 2^31 on the CPU, for each --threads, beside a plain remainder tree on one."""
    peer = _plain_tree_rate()
    for threads in options.threads or [1, os.cpu_count()]:
        each = argparse.Namespace(device="cpu", threads=[threads])
        _warm(each, KNOWN_FACTOR)
        width = 30 * 10**6 + 20 * 10**6 * threads
        row, _ = _timed(each, MODEL, range(KNOWN_FACTOR, KNOWN_FACTOR + width), KNOWN_FACTOR)
        net = row["primes/s"] * row["s"] / (row["s"] - _set_up(each)[0])
        row |= {"primes/s after set-up": net, "peer primes/s after set-up": peer}
        yield {"threads": threads} | row | {"ratio": net / peer}


def family(options: argparse.Namespace) -> Iterator[Row]:
    """n = 1e6..2e6 with primes from 1e12, beside mfsieve on one thread. A factor is planted."""
    p = int(gmpy2.next_prime(FAMILY_START))
    text, ns = f"n!+-{gmpy2.fac(FAMILY_NS[-1]) % p}", ("--n", f"{FAMILY_NS[0]}..{FAMILY_NS[-1]}")
    _warm(options, p, text, *ns)
    primes = range(FAMILY_START, FAMILY_START + (2 * 10**8 if _has_card(options) else 2 * 10**6))
    row, _ = _timed(options, text, primes, p, *ns)
    row["steps/s"] = row["primes/s"] * len(FAMILY_NS)
    if options.mfsieve:
        primes = primes[:200_000]
        words = ["-n", FAMILY_NS[0], "-N", FAMILY_NS[-1], "-p", primes[0], "-P", primes[-1]]
        with tempfile.TemporaryDirectory() as folder:
            words, start = (
                [os.path.abspath(options.mfsieve), *words, "-w", 1000],
                time.perf_counter(),
            )
            subprocess.run([*map(str, words)], cwd=folder, capture_output=True, check=True)
            peer = _count(primes) * len(FAMILY_NS) / (time.perf_counter() - start)
        row |= {"peer steps/s": peer, "ratio": row["steps/s"] / peer}
    yield row


def setup(options: argparse.Namespace) -> Iterator[Row]:
    """A whole process with just so many primes that the long product is prepared."""
    _warm(options, KNOWN_FACTOR)
    seconds, megabytes = _set_up(options)
    yield {"s": seconds, "peak MB": megabytes}


def _plain_tree_rate() -> float:
    """N! as the product of A_k^(2^k), where A_k has the primes whose exponents have bit k."""

    def tree(leaves: list[mpz]) -> list[list[mpz]]:
        levels = [leaves]
        while len(level := levels[-1]) > 1:
            levels.append([math.prod(level[i : i + 2]) for i in range(0, len(level), 2)])
        return levels

    small = sieve.primes(2, N + 1)
    exponents, rest = 0 * small, N // small
    while rest.any():
        exponents, rest = exponents + rest, rest // small
    parts = [small[exponents >> k & 1 == 1].tolist() for k in range(N.bit_length())]
    parts = [tree([mpz(1), *map(mpz, part)])[-1][0] for part in parts]
    primes = [*map(mpz, sieve.primes(KNOWN_FACTOR, KNOWN_FACTOR + 21 * 10**6).tolist())]
    start, levels, value = time.perf_counter(), tree(primes), mpz(1)
    for part in parts[::-1]:
        value = value * value % levels[-1][0] * part % levels[-1][0]
    values = [value]
    for level in levels[-2::-1]:
        values = [values[i // 2] % modulus for i, modulus in enumerate(level)]
    require((values[0] + N + 1) % KNOWN_FACTOR == 0, "the plain tree missed the known factor")
    return len(primes) / (time.perf_counter() - start)


def _set_up(options: argparse.Namespace) -> tuple[float, float]:
    threads = options.threads[0] if options.threads else os.cpu_count()
    primes = f"{KNOWN_FACTOR}..{KNOWN_FACTOR + (10**5 if _has_card(options) else 1500 * threads)}"
    words = [sys.executable, "-m", "warpmath", "factorial", MODEL, "--primes", primes, "--quiet"]
    start = time.perf_counter()
    with subprocess.Popen([*words, *_where(options)], stdout=subprocess.PIPE, text=True) as child:
        output, (_, _, usage) = child.stdout.read(), os.wait4(child.pid, 0)
    require(str(KNOWN_FACTOR) in output, "the known factor was missed")
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def _timed(
    options: argparse.Namespace, text: str, primes: range, known: int, *words: str
) -> tuple[Row, list[str]]:
    words = ("--primes", f"{primes[0]}..{primes[-1]}", *words, *_where(options))
    seconds, report = command("factorial", text, *words)
    factors = [factor["p"] for factor in report["factors"]]
    require(report["complete"] and str(known) in factors, "a known factor was missed")
    return {"s": seconds, "primes/s": _count(primes) / seconds}, factors


def _warm(options: argparse.Namespace, start: int, text: str = "200000!+1", *words: str) -> None:
    width = 300_000 if _has_card(options) or not words else 10_000
    command("factorial", text, "--primes", f"{start}..{start + width}", *words, *_where(options))


def _count(primes: range) -> float:
    """By the logarithmic integral, which is right to a fraction of a percent here."""
    with gmpy2.context(precision=128):
        return float(gmpy2.eint(gmpy2.log(primes.stop)) - gmpy2.eint(gmpy2.log(primes.start)))


def _has_card(options: argparse.Namespace) -> bool:
    return options.device != "cpu"


def _where(options: argparse.Namespace) -> list[str]:
    threads = ["--threads", str(options.threads[0])] if options.threads else []
    return ["--device", options.device, *threads]


def main() -> None:
    parts = (model, wide, trees, family, setup)
    parser = support.parser(__doc__, parts)
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    parser.add_argument("--threads", type=int, action="append", help="`trees` takes several")
    parser.add_argument("--mfsieve", metavar="PATH", help="mtsieve's program, for `family`")
    support.report(parts, parser.parse_args())


if __name__ == "__main__":
    main()
