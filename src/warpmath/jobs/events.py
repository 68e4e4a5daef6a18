"""What a search tells its `progress` callback. Calls never overlap, but come from any thread."""

from dataclasses import dataclass

from warpmath.reprs import BigIntegerRepr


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
class Found(BigIntegerRepr):
    """A find, at the moment it has been verified."""

    value: int
    description: str


Event = Progress | Found
