"""Compiled kernels and measured rates, kept on disk between runs.

An entry's file name holds a hash of everything that went into it and a hash of its contents, so
a stale or damaged entry is never used. Entries appear by rename, so processes need no lock.
"""

import atexit
import contextlib
import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from warpmath.errors import WarpmathError

LIMIT_BYTES = 256 << 20  # Several hundred kernels. The least recently used go first.
_HASH_DIGITS = 32
_ENTRY_PATTERN = "-".join(["[0-9a-f]" * _HASH_DIGITS] * 2) + ".*"

_log = logging.getLogger(__name__)


def directory() -> Path:
    if chosen := os.environ.get("WARPMATH_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "warpmath")


def fetch(inputs: Sequence[str], suffix: str, build: Callable[[], bytes]) -> Path:
    """The file that `build` makes from `inputs`, built now unless a sound copy is at hand."""
    key = _hash("\0".join(inputs).encode())
    home = directory()
    if found := _find(home, key, suffix):
        return found
    contents = build()
    name = f"{key}-{_hash(contents)}{suffix}"
    try:
        return _store(home / name, contents)
    except OSError as error:
        reason = f"cannot write to the kernel cache {home} ({error.strerror})"
    try:
        return _store(_stand_in(reason) / name, contents)
    except OSError as error:
        raise WarpmathError(f"{reason}; set WARPMATH_CACHE to a folder with room") from error


def dump(source: str, suffix: str, command: Sequence[str]) -> None:
    """With WARPMATH_DUMP=FOLDER, keep each kernel's source there, under its compiler command."""
    if folder := os.environ.get("WARPMATH_DUMP"):
        path = Path(folder, _hash(source.encode())[:12] + suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"// {' '.join(command)}\n{source}", "utf-8")


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_HASH_DIGITS]


def _find(home: Path, key: str, suffix: str) -> Path | None:
    with contextlib.suppress(OSError):
        for path in sorted(home.glob(f"{key}-*{suffix}")):
            if path.name == f"{key}-{_hash(path.read_bytes())}{suffix}":
                with contextlib.suppress(OSError):
                    path.touch()
                return path
    return None


def _store(path: Path, contents: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.write_bytes(contents)
        draft.replace(path)
    with contextlib.suppress(FileNotFoundError):  # Another process is trimming too.
        _trim(path)
    return path


def _trim(newest: Path) -> None:
    others = [(path.stat(), path) for path in newest.parent.glob(_ENTRY_PATTERN) if path != newest]
    total = newest.stat().st_size
    for status, path in sorted(others, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > LIMIT_BYTES:
            path.unlink()


@cache
def _stand_in(reason: str) -> Path:
    folder = tempfile.mkdtemp(prefix="warpmath-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    _log.warning("%s, so every run will compile; set WARPMATH_CACHE to another folder", reason)
    return Path(folder)
