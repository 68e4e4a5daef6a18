"""The rule for an output that takes a search to make.

An existing file is replaced only by a result of the same question that is at least as far on, or by
force. A write-protected file is never replaced. An engine says how its files are read and compared.
"""

import itertools
import os
from collections.abc import Callable
from typing import Generic, TypeVar

from warpmath.errors import InputError
from warpmath.files import FilePath, outfile

_Earlier = TypeVar("_Earlier")


class ResultFile(Generic[_Earlier]):
    """Making one, before the search, refuses a file that the search could not replace."""

    def __init__(
        self, path: FilePath, role: str, read: Callable[[FilePath], _Earlier], force: bool
    ) -> None:
        """`read` gives what an existing file holds, or an InputError with the reason to keep it."""
        self.name, self._role, self._read, self._force = os.fspath(path), role, read, force
        self._known: tuple[object, _Earlier] | None = None
        self.earlier()

    def earlier(self) -> _Earlier | None:
        """What replacing the file would lose. It is read again only if it has changed."""
        outfile.check_writable(self.name, self._role)
        if self._force or not os.path.isfile(self.name):
            return None
        status = os.stat(self.name)
        if not status.st_size:
            return None
        version = (status.st_ino, status.st_size, status.st_mtime_ns)
        if not self._known or self._known[0] != version:
            try:
                self._known = version, self._read(self.name)
            except InputError as error:
                raise self._refusal(error) from None
        return self._known[1]

    def write(
        self, save: Callable[[FilePath], None], objection: Callable[[_Earlier], str | None]
    ) -> None:
        """Have `save` replace the file, unless there is an `objection` to losing what it holds.

        Only the finished result can show some objections, and another run may have written the file
        meanwhile. The result then goes to a new file beside it, which the InputError names.
        """
        try:
            if (earlier := self.earlier()) is not None and (reason := objection(earlier)):
                raise self._refusal(reason)
        except InputError as refusal:
            stem, suffix = os.path.splitext(self.name)
            names = (f"{stem}-{number}{suffix}" for number in itertools.count(2))
            beside = next(name for name in names if not os.path.lexists(name))
            save(beside)
            raise InputError(f"{refusal}. This run's result is in {beside}") from None
        save(self.name)

    def _refusal(self, reason: object) -> InputError:
        return InputError(f"will not replace {self.name} without --force: {reason}")
