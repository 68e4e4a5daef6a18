"""Long work as a generator, so that its parts add up to one fraction."""

from collections.abc import Generator
from contextlib import closing
from typing import TypeVar

_Outcome = TypeVar("_Outcome")
Work = Generator[float, None, _Outcome]
"""Long work. It yields the fraction that is done, and can be closed whenever it does."""


def share(work: Work[_Outcome], start: float, size: float) -> Work[_Outcome]:
    """`work`, as that part of something larger."""
    with closing(work):
        while True:
            try:
                fraction = next(work)
            except StopIteration as end:
                outcome: _Outcome = end.value
                return outcome
            yield start + size * min(fraction, 1)
