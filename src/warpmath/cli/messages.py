"""Standard error. A search goes on, and prints its result, even if nobody is listening there."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from warpmath.text import printable


@contextmanager
def optional() -> Iterator[None]:
    try:
        yield
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # Python flushes at exit.


def say(text: str) -> None:
    """As plain text, whatever file name or argument is in it."""
    if sys.stderr:
        with optional():
            print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr, flush=True)


@contextmanager
def notices(program: str) -> Iterator[None]:
    """Say what the library logs."""

    class Notices(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(f"{program}: {record.getMessage()}")

    handler, log = Notices(), logging.getLogger("warpmath")
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
