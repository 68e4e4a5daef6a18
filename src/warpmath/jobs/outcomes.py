"""How a run ended, in a form that adds up over its inputs and over shards."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

Stopped = Literal["exhausted", "found", "limit", "time", "signal"]
# When inputs stop for different reasons, the first of these that occurs stands for all.
STOP_PRECEDENCE = ("signal", "time", "limit", "found", "exhausted")


@dataclass(frozen=True)
class Outcome:
    complete: bool
    suffices: bool
    """This shard alone answers the whole question."""
    stopped: Stopped
    sums: dict[str, int] = field(default_factory=dict)
    least: dict[str, int] = field(default_factory=dict)
    """These two are figures of the answer, by the way in which they combine."""
    contenders: list[list[int]] = field(default_factory=list)
    """Finds that only the engine can judge, once it has those of all the shards."""

    def __add__(self, other: "Outcome") -> "Outcome":
        sums = Counter(self.sums)
        sums.update(other.sums)
        least = {name: min(x, self.least.get(name, x)) for name, x in other.least.items()}
        return Outcome(
            self.complete and other.complete,
            self.suffices and other.suffices,
            min(self.stopped, other.stopped, key=STOP_PRECEDENCE.index),
            dict(sums),
            self.least | least,
            self.contenders + other.contenders,
        )

    @property
    def is_cut_short(self) -> bool:
        return self.stopped in ("signal", "time")
