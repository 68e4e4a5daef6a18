"""Write a user's file as a whole, or leave it as it was."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import combinations
from typing import BinaryIO

from warpmath.errors import InputError, WarpmathError
from warpmath.files import FilePath

_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_STANDARD_OUTPUT = 1


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A draft that takes the file's place if the body ends well. A pipe is written directly.

    The file keeps its owner and its permissions.
    """
    name = os.fspath(path)
    is_stream = os.path.exists(name) and not os.path.isfile(name)
    target = os.path.realpath(name)
    draft = name if is_stream else _draft(target)
    failure: type[WarpmathError] = InputError
    try:
        with open(name, "wb") if is_stream else _create(draft, target) as file:
            failure = WarpmathError  # From here on, the path is not at fault.
            yield file
        if not is_stream:
            with open(draft, "ab") as written:  # The body may have closed the draft.
                os.fsync(written.fileno())
            _copy_access(target, draft)
            os.replace(draft, target)
    except OSError as error:
        raise failure(f"cannot write to {name}: {error.strerror}") from error
    finally:
        if not is_stream:
            with suppress(OSError):
                os.unlink(draft)


def check_writable(path: FilePath, role: str) -> None:
    """Before a long search, whose result would otherwise have nowhere to go."""
    name = os.fspath(path)
    if name in ("", "-") or name.endswith(os.sep) or os.path.isdir(name):
        raise InputError(f"{role} must be a file, not '{name}'")
    check_unprotected(name)
    with suppress(OSError):  # The file is new, or standard output is closed.
        if os.path.isfile(name) and os.path.samestat(os.stat(name), os.fstat(_STANDARD_OUTPUT)):
            raise InputError(f"{role} and standard output cannot be the same file")
    try:
        if os.path.isfile(name) or not os.path.exists(name):
            draft = _draft(os.path.realpath(name))
            _create(draft, name).close()
            os.unlink(draft)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write to {name}: {getattr(error, 'strerror', error)}") from error


def is_protected(path: FilePath) -> bool:
    """A rename would replace a write-protected file, and the superuser could even write to it."""
    is_writable = os.access(path, os.W_OK) and os.stat(path).st_mode & _WRITABLE
    return os.path.exists(path) and not is_writable


def check_unprotected(path: FilePath) -> None:
    if os.path.exists(path) and is_protected(path):
        raise InputError(f"{os.fspath(path)} is write-protected")


def check_distinct(paths: Mapping[str, FilePath | None]) -> None:
    """No two of these roles, such as "the journal", may fall to one file."""
    given = [(role, os.path.realpath(path)) for role, path in paths.items() if path is not None]
    for (role, path), (other_role, other) in combinations(given, 2):
        if path == other:
            raise InputError(f"{role} and {other_role} cannot be the same file")


def _create(draft: str, target: str) -> BinaryIO:
    """It never follows a link that has its name, and is private if its target may be."""
    with suppress(FileNotFoundError):
        os.unlink(draft)
    mode = 0o600 if os.path.exists(target) else 0o666
    return open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def _copy_access(target: str, draft: str) -> None:
    with suppress(OSError):  # The target is new, or its file system has no modes.
        old = os.stat(target)
        mode = stat.S_IMODE(old.st_mode)
        for owner in (-1, old.st_uid):  # Only the superuser can give a file away.
            with suppress(OSError):
                os.chown(draft, owner, old.st_gid)
        if os.stat(draft).st_gid != old.st_gid:  # Another group gets only what everyone has.
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
        os.chmod(draft, mode)


def _draft(target: str) -> str:
    return f"{target}.{os.getpid()}.part"
