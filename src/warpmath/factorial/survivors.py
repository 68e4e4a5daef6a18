"""Write the terms that are left as an ABC file, with the mark that they have earned."""

import logging

import gmpy2
import numpy as np

from warpmath.factorial.family import Family, suffix
from warpmath.factorial.products import Integers
from warpmath.factorial.sources import Interval, Source
from warpmath.files import FilePath, outfile
from warpmath.jobs import spans

_BYTES_A_WRITE = 1 << 20
_HALF_DIGITS = 5  # An n has at most twice as many.

_log = logging.getLogger(__name__)


def mark(family: Family, before: int, source: Source, covered: spans.Spans) -> int:
    """The number up to which every prime has been tried. `before` is an earlier mark, or 0."""
    done = before or 1
    if family.step <= 1 and family.constant == 1 and len(family.terms):
        done = max(done, family.ns.start)  # Smaller primes divide F(n), and so no term.
    kept = before or done
    if not isinstance(source, Interval) or not covered:
        return kept
    reach = gmpy2.next_prime(done)
    if covered[0].start <= reach:
        return max(kept, covered[0][-1])
    if covered[0].start == source.items.start:
        notice = "the primes between %d and %d were not tried, so the survivors' mark is %d"
        _log.warning(notice, done, covered[0].start, kept)
    return kept


def write(path: FilePath, family: Family, terms: Integers, mark: int) -> None:
    """A stop waits for this, so rows of one length are put together from tables, many at a time."""
    # A lower mark would have mfsieve try p = 2, with which it strikes every term.
    header = f"ABC $a{suffix(family.step)}$b" + f" // Sieved to {mark}" * (mark >= 3)
    ends = np.array([f" {sign}{family.constant}\n".encode() for sign in "-+"])
    digits = np.indices((10,) * _HALF_DIGITS, np.uint8).reshape(_HALF_DIGITS, -1).T + ord("0")
    halves = np.frombuffer(digits.tobytes(), f"S{_HALF_DIGITS}")
    row = np.dtype([("high", halves.dtype), ("low", halves.dtype), ("end", ends.dtype)])
    most, size = 2 * _HALF_DIGITS, _BYTES_A_WRITE // row.itemsize
    with outfile.replacing(path) as file:
        file.write(f"{header}\n".encode())
        by_length = np.split(terms, np.searchsorted(terms, 2 * 10 ** np.arange(1, most)))
        for length, alike in enumerate(by_length, 1):
            for start in range(0, len(alike), size):
                some = alike[start : start + size]
                high, low = np.divmod(some >> 1, len(halves))
                rows = np.empty(len(some), row)
                rows["high"], rows["low"], rows["end"] = halves[high], halves[low], ends[some & 1]
                file.write(rows.view(np.uint8).reshape(len(some), -1)[:, most - length :].tobytes())
