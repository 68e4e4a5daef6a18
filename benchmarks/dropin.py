"""Whole processes of `warpmath-ecm`, in turns with GMP-ECM's `ecm`, with their answers checked.

python benchmarks/dropin.py curves single methods numbers cold --gmp-ecm /usr/bin/ecm
python benchmarks/dropin.py card --gmp-ecm /usr/bin/ecm
"""

import argparse
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from gmpy2 import mpz

import support
from support import BRENT_PRIME, BRENT_SIGMA, Row, composite, require

OURS = (sys.executable, "-m", "warpmath.cli.dropin")
_RESIDUE = re.compile(r"SIGMA=(\d+);.* X=(\w+);|METHOD=P.1;.* X=(\w+);")


def curves(options: argparse.Namespace) -> Iterator[Row]:
    """64 curves at B1 = 25e4 and the default B2, on 500 bits."""
    yield _compare(options, [composite(500)], ["-c", "64", "-sigma", "1:1000", "25e4"])


def single(options: argparse.Namespace) -> Iterator[Row]:
    """One curve with the default B2. Stage 2 is first shown to find Brent's factor."""
    n = BRENT_PRIME * support.prime(368, random.Random(1))
    _, done, _ = _timed(OURS, [n], ["-sigma", str(BRENT_SIGMA), "1e6"])
    require(f"Factor found in step 2: {BRENT_PRIME}\n" in done.stdout, "Brent's factor was missed")
    for bits, b1 in ((500, "1e6"), (2000, "25e4"), (8000, "11e3")):
        yield {"bits": bits} | _compare(options, [composite(bits)], ["-sigma", "1:1000", b1])


def methods(options: argparse.Namespace) -> Iterator[Row]:
    """P-1 and P+1 at B1 = 1e7, each program with its own default B2."""
    for method in ("-pm1", "-pp1"):
        yield _compare(options, [composite(500)], [method, "-x0", "7", "1e7"])


def numbers(options: argparse.Namespace) -> Iterator[Row]:
    """One curve at B1 = 5e4 on each of 64 numbers of 500 bits."""
    rng = random.Random(1)
    inputs = [support.prime(250, rng) * support.prime(250, rng) for _ in range(64)]
    yield _compare(options, inputs, ["-sigma", "1:1000", "5e4"])


def cold(options: argparse.Namespace) -> Iterator[Row]:
    """The single curve again, the first time that its size is met."""
    with tempfile.TemporaryDirectory() as cache:
        seconds, done, _ = _timed(OURS, [composite(500)], ["1e6"], WARPMATH_CACHE=cache)
    require("Step 2 took" in done.stdout, "it did not finish")
    yield {"s": seconds}


def card(options: argparse.Namespace) -> Iterator[Row]:
    """The default batch of -gpu on (2^835+1)/33, with both stages."""
    for b1 in ("1e4", "1e4", "25e4"):
        words = ["-sigma", "3:1000", b1]
        seconds, done, ours = _timed(OURS, ["(2^835+1)/33"], ["-gpu", *words])
        counts = [*map(int, re.findall(r"Computing (\d+) Step", done.stdout))]
        *_, theirs = _timed([options.gmp_ecm], ["(2^835+1)/33"], [*words, "0"])
        require(len(counts) == 2 and (done.returncode or ours[0] == theirs[0]), "a wrong residue")
        steps = re.findall(r"(\d+)ms(?: of GPU time)?\n", done.stdout)
        yield {"b1": b1, "curves": counts[0], "s": seconds, "steps ms": "+".join(steps)}


def _compare(options: argparse.Namespace, inputs: Sequence[mpz], words: list[str]) -> Row:
    """Medians. GMP-ECM repeats a sigma under -c, so then only the first residues are compared."""
    _timed(OURS, inputs, words)
    times: dict[str, list[float]] = {"ours": [], "peer": []}
    for _ in range(options.turns):
        results = []
        for name, program in (("ours", OURS), ("peer", [options.gmp_ecm])):
            seconds, done, residues = _timed(program, inputs, words)
            times[name].append(seconds)
            results.append((done.stdout.count("Step 2 took"), residues[: len(inputs)]))
        require(results[0] == results[1] and all(results[0]), "the programs differ")
    ours, peer = map(statistics.median, times.values())
    return {"work": " ".join(words), "s": ours, "peer s": peer, "speed-up": peer / ours}


def _timed(
    program: Sequence[str], inputs: Sequence[object], words: Sequence[str], **environment: str
) -> tuple[float, subprocess.CompletedProcess[str], list[tuple[str, ...]]]:
    with tempfile.TemporaryDirectory() as folder:
        save, text = Path(folder, "save"), "".join(f"{n}\n" for n in inputs)
        command, start = [*program, "-save", str(save), *words], time.perf_counter()
        done = subprocess.run(
            command, input=text, stdout=subprocess.PIPE, text=True, env=os.environ | environment
        )
        seconds = time.perf_counter() - start
        require(done.returncode % 2 == 0, f"{program[-1]} failed")
        return seconds, done, _RESIDUE.findall(save.read_text())


def main() -> None:
    parts = (curves, single, methods, numbers, cold, card)
    parser = support.parser(__doc__, parts)
    parser.add_argument("--gmp-ecm", default="ecm", metavar="PATH")
    parser.add_argument("--turns", type=int, default=3)
    support.report(parts, parser.parse_args())


if __name__ == "__main__":
    main()
