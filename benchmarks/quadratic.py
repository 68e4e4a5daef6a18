"""Whole processes of `warpmath mq solve --all`, with kernels cached and their answers checked.

python benchmarks/quadratic.py exhaustive files --device cuda --file challenge-1-55-0.bz2
python benchmarks/quadratic.py peer auto --libfes libfes-lite/build/benchmark/speed
"""

import argparse
import re
import resource
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import warpmath as wm

import support
from support import Row, command, require

PEER_KERNELS = ("avx512bw_64x16", "avx512bw_32x16", "avx2_16x16")


def exhaustive(options: argparse.Namespace) -> Iterator[Row]:
    """n = 48, m = 64, by exhaustive search."""
    yield _planted(48, 64, "--method", "fes", "--device", options.device)


def files(options: argparse.Namespace) -> Iterator[Row]:
    """Each --file, which must have a solution, by the method that `auto` picks."""
    for path in options.file:
        row, solutions = _solved(path, "--device", options.device)
        yield {"file": path.name} | row | {"solutions": " ".join(solutions)}


def peer(options: argparse.Namespace) -> Iterator[Row]:
    """n = m = 40 on one thread, beside the best rate of libfes-lite's kernels alone."""
    row = _planted(40, 40, "--method", "fes", "--device", "cpu", "--threads", 1)
    if options.libfes:
        runs = (subprocess.check_output([options.libfes, name], text=True) for name in PEER_KERNELS)
        rate = max(2 ** float(x) for x in re.findall(r"2\^([\d.]+) candidate/s", "".join(runs)))
        row |= {"peer points/s": rate, "ratio": 2**40 / row["s"] / rate}
    yield row


def auto(options: argparse.Namespace) -> Iterator[Row]:
    """n = 44, m = 88 on one thread."""
    yield _planted(44, 88, "--device", "cpu", "--threads", 1)


def _planted(n: int, m: int, *words: object) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "system")
        _, made = command(
            "mq", "generate", "--variables", n, "--equations", m, "--seed", 1, "-o", path
        )
        row, solutions = _solved(path, *words)
    require(made["solution"] in solutions, "the planted solution was missed")
    return {"n": n, "m": m} | row


def _solved(path: Path, *words: object) -> tuple[Row, list[str]]:
    try:
        command("mq", "solve", path, "--all", *words, "--time-limit", 2)  # It fills the cache.
    except subprocess.CalledProcessError as stop:
        require(stop.returncode == 3, "it failed")
    seconds, report = command("mq", "solve", path, "--all", *words)
    system, solutions = wm.mq.read(path), report["solutions"]
    require(report["complete"] and solutions, "it found no solution")
    require(all(wm.mq.verify(system, each) for each in solutions), "a solution is wrong")
    plan = " ".join(f"{name}={value}" for name, value in report["parameters"].items())
    return {
        "plan": f"{report['method']} {plan}",
        "expected s": float(report["expected_seconds"]),
        "s": seconds,
        "points/s": report["covered"]["points"] / seconds,
        "peak MB so far": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000,
    }, solutions


def main() -> None:
    parts = (exhaustive, files, peer, auto)
    parser = support.parser(__doc__, parts)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--file", type=Path, action="append", default=[], help="for `files`")
    parser.add_argument("--libfes", metavar="PATH", help="its program `speed`, for `peer`")
    support.report(parts, parser.parse_args())


if __name__ == "__main__":
    main()
