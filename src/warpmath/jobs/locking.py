"""Keep two runs from writing one journal, while leaving it open to readers."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from warpmath.errors import InputError


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Hold a lock on a file beside `path`. The system lets go of it however the process ends.

    The journal itself cannot carry the lock: on NFS and macOS it would collide with SQLite's own.
    """
    beside = path.with_name(path.name + "-lock")
    while True:
        with open(beside, "a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"the journal {path} is in use by another run") from None
            if os.fstat(file.fileno()).st_nlink == 0:  # Its last holder has just removed it.
                continue
            try:
                yield
            finally:
                with suppress(OSError):
                    beside.unlink()
            return
