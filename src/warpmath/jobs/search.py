"""What every search has in common: its options, its clock, its journal and its devices."""

from __future__ import annotations

import hashlib
import math
import os
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self, TypedDict, Unpack

from warpmath.arith.expression import Integer, integer
from warpmath.devices.selection import Selection
from warpmath.errors import InputError, excerpt
from warpmath.jobs.events import Event
from warpmath.jobs.journal import Journal
from warpmath.printable import Printable

if TYPE_CHECKING:
    from warpmath.jobs.units import Record

Stopped = Literal["exhausted", "found", "limit", "time", "signal"]

_DURATION = re.compile(r"\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*([smhd]?)\s*", re.IGNORECASE)
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class SearchOptions(TypedDict, total=False):
    """The keywords that every search takes."""

    device: str
    """auto (the default), cpu, cuda, cuda:0,2 or all."""
    threads: int | None
    seed: Integer | None
    time_limit: float | str | None
    """Seconds, or text such as 90s, 10m or 2h."""
    journal: str | os.PathLike[str] | None
    progress: Callable[[Event], None] | None
    cancel: threading.Event | None
    """Set it to stop the search cleanly, with `stopped` equal to "signal"."""


@dataclass(frozen=True, kw_only=True, repr=False)
class SearchResult(Printable):
    complete: bool
    """The whole question is answered."""
    stopped: Stopped
    devices: tuple[str, ...]
    seconds: float


class Search:
    def __init__(self, question: Record, **options: Unpack[SearchOptions]) -> None:
        """`question` identifies the search to its journal. Limits that may be raised stay out."""
        if unknown := options.keys() - SearchOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
        self._deadline = time.monotonic() + _duration(options.get("time_limit"))
        self._cancel = options.get("cancel") or threading.Event()
        self.emit = options.get("progress") or (lambda event: None)
        seed = options.get("seed")
        given = None if seed is None else int(integer(seed, "the seed", 0, 2**256))
        self.devices = Selection(options.get("device", "auto"), options.get("threads"))
        self.journal = Journal(options.get("journal"), question)
        try:
            drawn = int.from_bytes(os.urandom(8))
            self._seed = self.journal.remember("seed", lambda: drawn if given is None else given)
            if given not in (None, self._seed):
                raise InputError(
                    f"the journal {self.journal.path} belongs to another job: "
                    f"its seed is {self._seed}"
                )
        except BaseException:
            self.journal.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.journal.close()

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def stop_reason(self) -> Stopped | None:
        if self._cancel.is_set():
            return "signal"
        return "time" if self.seconds_left() <= 0 else None

    def draw(self, choices: range, purpose: str) -> int:
        """A random choice that depends on the seed and the purpose alone, in every release."""
        digest = hashlib.sha256(f"{self._seed} {purpose}".encode()).digest()
        return choices[int.from_bytes(digest) % len(choices)]


def _duration(limit: float | str | None) -> float:
    if limit is None:
        return math.inf
    seconds = limit
    if isinstance(limit, str) and (match := _DURATION.fullmatch(limit)):
        seconds = float(match[1]) * _SECONDS[match[2].lower()]
    if not isinstance(seconds, int | float) or not seconds >= 0:
        raise InputError(f"the time limit '{excerpt(str(limit))}' is not like 90s, 10m or 2h")
    return seconds
