"""What an engine tells `warpmath bench`."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Measurement:
    engine: str
    device: str
    """Its name."""
    work: Mapping[str, int | str]
    """What was timed, such as {"bits": 500, "curves": 1024}."""
    rate: float
    unit: str
    """What `rate` counts."""
