"""Keep two runs from writing one journal, while leaving it open to readers."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from warpmath.errors import InputError

_TRIES, _PAUSE_SECONDS = 5, 0.02  # `is_held` takes the lock for a moment.


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Hold a lock on a file beside `path`. The system lets go of it however the process ends.

    The journal itself cannot carry the lock: on NFS and macOS it would collide with SQLite's own.
    """
    beside, tries = _beside(path), 0
    while True:
        with open(beside, "a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if (tries := tries + 1) == _TRIES:
                    raise InputError(f"the journal {path} is in use by another run") from None
                time.sleep(_PAUSE_SECONDS)
                continue
            if os.fstat(file.fileno()).st_nlink == 0:  # Its last holder has just removed it.
                continue
            try:
                yield
            finally:
                with suppress(OSError):
                    beside.unlink()
            return


def is_held(path: Path) -> bool:
    try:
        with open(_beside(path)) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _beside(path: Path) -> Path:
    return path.with_name(path.name + "-lock")
