"""What a row is compared with: peers that ran beside warpmath, and figures that are quoted."""

from collections.abc import Iterator
from typing import NamedTuple

from support import Row

_H100, _ZEN = "an H100 80GB HBM3 with CUDA 13.0", "one core of a busy Zen 5"
_CGBN_BEST = {250: 525, 500: 350, 1000: 152, 2000: 52, "2^997-1": 152}
_MQFORCE_POINTS, _MQSOLVER_SECONDS, _THREAD_A_PRIME = 4.2e12, 234, 39_000
_LIBFES_POINTS, _MFSIEVE_STEPS, _PLAIN_TREE_SECONDS = 6.4e10, 6e8, 32


class Peer(NamedTuple):
    name: str
    figure: str
    """The row's own figure, which `value` matches."""
    value: float
    what: str
    quoted_from: str | None = None
    """The machine of its separate run."""
    headline: str | None = None
    """The row's label, if the chart shows it."""


def of(name: str, row: Row, is_h100: bool) -> Iterator[Peer]:
    """For a row of SCRIPT:PART. Figures from an H100 are quoted only for a row from one."""
    part = name.split(":")[:2]
    yield from _beside(part, row)
    yield from _quoted_on_card(part, row) if is_h100 else ()
    yield from _quoted_on_cpu(name, row)


def _beside(part: list[str], row: Row) -> Iterator[Peer]:
    def ran(name: str, ours: str, theirs: str, what: str, label: str | None) -> list[Peer]:
        return [Peer(name, ours, row[theirs], what, None, label)] if theirs in row else []

    match part:
        case ["curves", "peer"]:
            rate, what = "curves/s at 1e5", "its own time for stage 1 with param 1, on one thread"
            label = f"ECM stage 1, 400 bits, one thread ({row['isa']})" if row["n"] == 400 else None
            is_shown = row["isa"] != "portable"
            yield from ran("GMP-ECM", rate, f"peer {rate}", what, label if is_shown else None)
        case ["curves", "rival"]:
            rate, what = "curves/s at 1e6", "its own GPU time, at the better of two batch sizes"
            yield from ran("GMP-ECM with CGBN", rate, f"peer {rate}", what, _stage1_label(row))
        case ["continuation", "peer"]:
            label = "ECM stage 2, B1 = 1e6, one thread" if row["b1"] == 10**6 else None
            yield from ran("GMP-ECM", "seconds", "gmp-ecm seconds", "its own time", label)
        case ["dropin", which]:
            label = "warpmath-ecm, 64 curves, one thread" if which == "curves" else None
            yield from ran("GMP-ECM", "s", "peer s", "a whole process", label)
        case ["quadratic", "peer"]:
            what, label = "its best kernel alone", "Exhaustive search, n = 40, one thread"
            yield from ran("libfes-lite", "points/s", "peer points/s", what, label)
        case ["factorials", "family"]:
            what, label = "a whole process on one thread", "Family n!±c, one thread"
            yield from ran("mfsieve", "steps/s", "peer steps/s", what, label)
        case ["factorials", "trees"]:
            rate, what = "primes/s after set-up", "one full batch on one thread, without set-up"
            label = "39916800! mod p, one thread" if row["threads"] == 1 else None
            yield from ran("a plain GMP remainder tree", rate, f"peer {rate}", what, label)
        case ["products", "squares" | "shapes"]:
            label = None if "shape" in row else f"DGEMM, n = {row['n']}, GPU"
            pinned = "cuBLASXt, pinned beforehand"
            yield from ran("CuPy", "warpmath", "CuPy", "copy, multiply, copy back", label)
            yield from ran("cuBLASXt", "warpmath", "cuBLASXt", "ordinary arrays", None)
            yield from ran(pinned, "warpmath", pinned, "the pinning is not counted", label)
        case ["products", "small"]:
            yield from ran("NumPy", "warpmath us", "numpy us", "matmul", None)
        case ["products", "ccsd"]:
            label = "DF-CCSD iteration, benzene, GPU"
            yield from ran("PySCF", "warpmath s", "stock s", "unchanged, on the CPU", label)


def _quoted_on_card(part: list[str], row: Row) -> Iterator[Peer]:
    match part:
        case ["curves", "stage1" | "special"] if row["param"] == 3:
            if rate := _CGBN_BEST.get(row.get("bits") or row["n"]):
                what = "7.0.6, its kernel alone, at the nearest width and its best batch size"
                label = _stage1_label(row)
                yield Peer("GMP-ECM with CGBN", "curves/s at 1e6", rate, what, _H100, label)
        case ["quadratic", "exhaustive"]:
            what, label = "a whole run at n = 45, m = 64", "Exhaustive search, n = 48, GPU"
            yield Peer("MQForceGPU", "points/s", _MQFORCE_POINTS, what, _H100, label)
        case ["quadratic", "files"] if "variables=55 equations=110" in row["plan"]:
            what = "challenge-1-55-0 with D = 3, k = 17, projected from 5 of its 128 launches"
            yield Peer("mqsolver", "s", _MQSOLVER_SECONDS, what, _H100, "Crossbred, n = 55, GPU")
        case ["factorials", "model"]:
            what, label = "39.9 million products each, with the card full", "39916800! mod p, GPU"
            yield Peer("one CUDA thread a prime", "primes/s", _THREAD_A_PRIME, what, _H100, label)


def _stage1_label(row: Row) -> str:
    number = f"{row['bits']} bits" if "bits" in row else row["n"]
    return f"ECM stage 1, {number}, GPU"


def _quoted_on_cpu(name: str, row: Row) -> Iterator[Peer]:
    if name == "powers:thread":
        label = "Erdős's question to 2·3^30, one thread"
        yield Peer("a plain tree in C", "s", _PLAIN_TREE_SECONDS, "scalar code", _ZEN, label)
    elif name == "quadratic:peer" and "peer points/s" not in row:
        label = "Exhaustive search, n = 40, one thread"
        yield Peer("libfes-lite", "points/s", _LIBFES_POINTS, "with AVX-512", _ZEN, label)
    elif name == "factorials:family:cpu" and "peer steps/s" not in row:
        what, label = "p near 1e12, rounded", "Family n!±c, one thread"
        yield Peer("mfsieve", "steps/s", _MFSIEVE_STEPS, what, _ZEN, label)
