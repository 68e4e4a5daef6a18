"""`warpmath digits verify`."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Unpack

from warpmath.arith.expression import Integer, integer
from warpmath.devices.selection import Selection
from warpmath.digits.audit import Audit
from warpmath.digits.certificate import Certificate
from warpmath.errors import InputError
from warpmath.files import FilePath
from warpmath.jobs.search import Search, SearchOptions, SearchResult


@dataclass(frozen=True, kw_only=True, repr=False)
class Verification(SearchResult):
    """It is true if it is `valid`."""

    claim: str
    """What the certificate says, in a sentence."""
    faults: tuple[str, ...]
    redone: tuple[int, ...]
    """The units that were redone, numbered from 0."""
    units: int
    """How many there are."""

    @property
    def valid(self) -> bool:
        """Every check was made, and none failed."""
        return self.complete and not self.faults

    def __bool__(self) -> bool:
        return self.valid


def verify(
    certificate: FilePath, *, units: Integer | None = None, **options: Unpack[SearchOptions]
) -> Verification:
    """Check a certificate on the CPU, by a route that shares no kernel with the search.

    Args:
        units: how many random units to redo, or "all". By default, as many as take 20 s, and at
            least one.
        options: threads, seed, time_limit, progress and cancel.

    Raises:
        InputError: the file is no certificate. One that is merely wrong gives `faults`.
    """
    started, wanted = time.monotonic(), None
    if units is not None:
        wanted = math.inf if units == "all" else int(integer(units, "the number of units", 1))
    if options.get("journal") is not None:
        raise InputError("a verification keeps no journal")
    is_shared = options.get("cluster") is not None or options.get("shard") is not None
    if is_shared or options.get("allow_insecure"):
        raise InputError("a verification runs on one machine: it takes no cluster and no shard")
    if Selection(options.get("device", "auto"), is_here=False).kind == "cuda":
        raise InputError("a verification runs on the CPU, so that it owes nothing to the card")
    claims = Certificate.read(certificate)
    options["device"] = "cpu"
    with Search({}, **options) as search:
        audit, faults, is_complete = Audit(claims, search), list[str](), False
        with suppress(InterruptedError):
            for checks in (audit.paperwork, audit.small_exponents, audit.short_records):
                faults = faults or [*checks()]
            faults, is_complete = faults or [*audit.units(wanted)], True
        return Verification(
            claim=_claim(claims),
            faults=tuple(faults),
            redone=tuple(sorted(audit.redone)),
            units=len(claims.census.units) if claims.census else 0,
            complete=is_complete,
            stopped="exhausted" if is_complete else search.stop_reason() or "signal",
            devices=("cpu",),
            seconds=time.monotonic() - started,
        )


def _claim(claims: Certificate) -> str:
    wishes, count = claims.wishes, len(claims.solutions)
    solutions = f"{count:,} solution{'s' * (count != 1)}"
    return f"{wishes.question}: {solutions} for {wishes.start} <= n < {wishes.below}"
