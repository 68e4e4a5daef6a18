"""Cut a long loop into launches short enough to keep Ctrl-C, progress and snapshots alive."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

LAUNCH_SECONDS = 0.25  # The host's turn between two launches takes a thousandth of this.
_MOST_GROWTH = 64  # A very short launch says little about the rate.


class Pacer:
    def __init__(self) -> None:
        self._size = 1

    @contextmanager
    def launch(self, left: int) -> Iterator[int]:
        """How many of `left` turns of the loop to run in the body, which is timed."""
        size, start = min(self._size, left), time.perf_counter()
        yield size
        fitting = int(size * LAUNCH_SECONDS / max(time.perf_counter() - start, 1e-6))
        if size == self._size or fitting < size:  # A short last piece is mostly overhead.
            self._size = max(1, min(fitting, size * _MOST_GROWTH))
