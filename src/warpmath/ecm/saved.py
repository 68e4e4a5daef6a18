"""Read the save files of GMP-ECM, AVX-ECM, Prime95 and warpmath."""

import logging
import os
from collections.abc import Iterator
from typing import NamedTuple

from warpmath.ecm import saveline
from warpmath.ecm.curves import BY_A, Curve, Sigma
from warpmath.ecm.saveline import SavedCurve
from warpmath.errors import InputError
from warpmath.textfile import TextFile

_FORGOTTEN: dict[str, str] = {}  # A long file's texts would take most of the memory.

_log = logging.getLogger(__name__)


class BadLine(NamedTuple):
    line: int
    cause: str


def read(path: str | os.PathLike[str]) -> list[SavedCurve]:
    """Every curve in the file, in order. A line that is no curve with a sigma is an InputError."""
    curves, faults = [], []
    with TextFile(path) as file:
        for entry in arrivals(file):
            if entry is None:
                file.wait(None)
            elif isinstance(entry, BadLine):
                faults.append(entry)
            elif entry.sigma.param == BY_A:
                kind = "its curve is given by A"
                kind = kind if entry.method == "ECM" else f"its method is {entry.method}"
                faults.append(BadLine(entry.line, f"{kind}; warpmath-ecm can continue that"))
            else:
                curves.append(entry._replace(fields=_FORGOTTEN))
    if faults:
        raise file.error(*min(faults))
    if not curves:
        raise InputError(f"{file.name} holds no save line")
    return curves


def arrivals(file: TextFile) -> Iterator[SavedCurve | BadLine | None]:
    """What each line holds, and None whenever the next has yet to be written.

    Prime95 writes its log to the same file. So other text counts as bad only at the end, if no
    line was Prime95's.
    """
    strays: list[BadLine] | None = []
    families = _Families()
    for line in file.arrivals():
        if line is None:
            yield None
            continue
        strays = None if "QX=" in line.text else strays
        try:
            yield families.settle(saveline.read(line))
        except InputError as error:
            if saveline.begins_with_tag(line.text):
                yield BadLine(line.number, str(error))
            elif strays is not None:
                strays.append(BadLine(line.number, str(error)))
    yield from strays or ()


class _Families:
    """A line without PARAM means param 0, but GMP-ECM 7.0.5 also leaves out its default, param 1.

    Stage 2 on the wrong curve would waste all of stage 1. Three in four of those residues cannot
    be on param 0's curve, and the first that cannot speaks for the lines after it.
    """

    def __init__(self) -> None:
        self._means_one = False

    def settle(self, curve: SavedCurve) -> SavedCurve:
        is_doubtful = "PARAM" not in curve.fields and curve.sigma.param == 0
        if not (is_doubtful and curve.fields.get("PROGRAM", "").startswith("GMP-ECM 7")):
            return curve
        other = Sigma(1, curve.sigma.value)
        if other.value >> 32 or not _fits(curve, other):
            return curve
        if not (self._means_one or _fits(curve, curve.sigma)):
            self._means_one = True
            notice = "from line %d on, lines without PARAM hold residues of param 1, not of param 0"
            _log.warning(notice, curve.line)
        return curve._replace(sigma=other) if self._means_one else curve


def _fits(curve: SavedCurve, sigma: Sigma) -> bool:
    try:
        return Curve.build(curve.n, sigma).may_reach(curve.x, doubled=(curve.b1 or 1) > 1)
    except ZeroDivisionError:
        return True
