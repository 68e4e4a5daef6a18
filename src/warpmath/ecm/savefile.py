"""Write stage-1 residues as GMP-ECM's save lines."""

import contextlib
import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Self

import gmpy2
from gmpy2 import mpz

import warpmath
from warpmath.arith import primality
from warpmath.ecm.batch import Slot
from warpmath.ecm.stages import Stages
from warpmath.errors import CheckError, InputError, WarpmathError
from warpmath.jobs import spans

_CHECKSUM_MODULUS = 4294967291
_LINE = re.compile(
    r"METHOD=ECM; PARAM=\d; SIGMA=(\d+); B1=\d+; N=([^;]+); .*PROGRAM=warpmath .*;\n"
)

# What both grammars read alike. GMP-ECM's powers bind to the left, and it takes 2^3! for 6.
_OPERAND = r"[0-9]+(?:[\^!][0-9]+|!|#)?"
_SHARED_SUM = rf"{_OPERAND}(?:[-+*/]{_OPERAND})*"
_SHARED_GROUP = re.compile(rf"(?<![!#])(?:Phi\({_SHARED_SUM},|\(){_SHARED_SUM}\)")
_LONGEST_EXPRESSION = 10_000


def spelling(typed: object, n: mpz) -> str:
    """N for a save line: as typed if GMP-ECM reads that as the same value, else in decimal."""
    text = "".join(typed.split()) if isinstance(typed, str) else ""
    if len(text) > _LONGEST_EXPRESSION:
        return str(n)
    outline, groups = text, 1
    while groups:
        outline, groups = _SHARED_GROUP.subn("1", outline)
    return text if re.fullmatch(_SHARED_SUM, outline) else str(n)


class SaveFile:
    """Never overwrites, and never writes a curve twice."""

    def __init__(self, path: str | os.PathLike[str], continuing: bool) -> None:
        """With `continuing`, the file may hold the lines of this job's earlier runs."""
        self._path = Path(path)
        self._lock = threading.Lock()
        self._written: defaultdict[str, spans.Spans] = defaultdict(tuple)
        try:
            if continuing and self._path.exists():
                self._recover()
            else:
                self._path.touch(exist_ok=False)
        except FileExistsError:
            raise InputError(f"the save file {path} exists, and is never overwritten") from None
        except OSError as error:
            raise InputError(f"cannot open the save file {path}: {error.strerror}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        """A run that failed before its first line leaves nothing in the way of the next."""
        with contextlib.suppress(OSError):
            if failure and self._path.stat().st_size == 0:
                self._path.unlink()

    def add(self, n_text: str, stages: Stages) -> None:
        (param, first), b1 = stages.batch.sigma, stages.b1
        sigmas = range(first, first + stages.batch.count)
        curves = defaultdict(list)
        for sigma, n, x in _residues(stages):
            curves[n].append((sigma, x))
        with self._lock:
            for n, residues in curves.items():
                text = n_text if n == stages.batch.n else str(n)
                known = {
                    sigma for span in spans.clip(self._written[text], sigmas) for sigma in span
                }
                constant = b1 * n * (param + 1) % _CHECKSUM_MODULUS
                self._append(
                    f"METHOD=ECM; PARAM={param}; SIGMA={mpz(sigma)}; B1={b1}; N={text}; X={x:#x}; "
                    f"CHECKSUM={constant * sigma * x % _CHECKSUM_MODULUS}; "
                    f"PROGRAM=warpmath {warpmath.__version__};\n"
                    for sigma, x in residues
                    if sigma not in known
                )
                self._note(text, [sigma for sigma, _ in residues])

    def _note(self, n_text: str, sigmas: list[int]) -> None:
        singles = (range(sigma, sigma + 1) for sigma in sigmas)
        self._written[n_text] = spans.union([*self._written[n_text], *singles])

    def _append(self, lines: Iterator[str]) -> None:
        size = None
        try:
            with self._path.open("a", encoding="ascii") as file:
                size = file.tell()
                file.writelines(lines)
                file.flush()
                os.fsync(file.fileno())  # The journal is about to say that these curves are done.
        except OSError as error:
            if size is not None:
                with contextlib.suppress(OSError):
                    os.truncate(self._path, size)
            raise WarpmathError(f"cannot write to {self._path}: {error.strerror}") from error

    def _recover(self) -> None:
        sigmas, size = defaultdict(list), 0
        with self._path.open(encoding="latin-1", newline="") as file:
            for number, line in enumerate(file, 1):
                if fields := _LINE.fullmatch(line):
                    sigmas[fields[2]].append(int(mpz(fields[1])))
                    size += len(line)
                elif line.endswith("\n") or not "METHOD=ECM; ".startswith(line[:12]):
                    raise InputError(f"{self._path}, line {number}: not a save line of this job")
        if size < self._path.stat().st_size:  # A kill cut the last line short. It will be redone.
            os.truncate(self._path, size)
        for n_text, values in sigmas.items():
            self._note(n_text, values)


def _residues(stages: Stages) -> Iterator[tuple[int, mpz, mpz]]:
    """(sigma, N, x) for each curve. Like GMP-ECM, after a find it keeps a composite cofactor."""
    batch = stages.batch
    lanes = range(batch.count)
    columns = [batch.integers(slot, lanes) for slot in (Slot.RESIDUE, Slot.LOW_X, Slot.LOW_Z)]
    for lane, x, big_x, big_z in zip(lanes, *columns, strict=True):
        n, sigma = batch.n, batch.sigma.plus(lane)
        if lane in stages.divisors.found:
            n //= stages.divisors.found[lane]
            if lane not in stages.unbuilt and _is_composite(n) and gmpy2.gcd(big_z, n) == 1:
                yield sigma.value, n, big_x * gmpy2.invert(big_z, n) % n
        elif x < n and (x * big_z - big_x) % n == 0:
            yield sigma.value, n, x
        else:
            raise CheckError(f"the residue for sigma {sigma} is not X / Z")


@lru_cache(maxsize=256)
def _is_composite(n: mpz) -> bool:
    return n > 1 and primality.classify(n) == "composite"
