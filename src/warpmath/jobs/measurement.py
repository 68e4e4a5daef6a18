"""What an engine tells `warpmath bench`."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Measurement:
    engine: str
    device: str
    """As `device=` spells it."""
    name: str
    """The label and the hardware, for people."""
    work: Mapping[str, float | str | None]
    """What was timed, such as {"bits": 500, "curves": 1024}. None is a figure that it lacks."""
    rate: float
    unit: str
    """What `rate` counts."""
