"""What a search tells its `progress` callback. Calls never overlap, but come from any thread."""

from dataclasses import dataclass

from warpmath.printable import Printable

_UNITS = ((365 * 86400, "years"), (86400, "days"), (3600, "h"), (60, "min"))


@dataclass(frozen=True)
class Progress:
    task: str
    """What is being done, in a few words."""
    fraction: float | None
    """Of the task; None if it has no end."""
    rate: float
    unit: str
    """What `rate` counts in a second."""
    seconds_left: float | None
    detail: str = ""
    """More figures, in the engine's own words."""


@dataclass(frozen=True, repr=False)
class Found(Printable):
    """A find, at the moment it has been verified."""

    value: int
    description: str


Event = Progress | Found


def amount(rate: float) -> str:
    return f"{rate:,.0f}" if 100 <= rate < 1e7 else f"{rate:.3g}"


def duration(seconds: float) -> str:
    for length, unit in _UNITS:
        if (count := seconds / length) >= 2:
            return f"{count:,.0f} {unit}" if count < 1e6 else f"{count:.1e} {unit}"
    return f"{seconds:.0f} s"
